//! Jobs on drivers without strict floats.

use crate::support::{ADD_RESULT, Finished, Sandbox, load};

const SETTING: &str = "`float = \"device\"`";
const SCALE: &str = "kernel void add(global const int *a, global int *b, int n) {
    size_t i = get_global_id(0);
    b[i] = a[i] * 0.5f * 2 + n;
}";

/// The usual job, with this in place of its kernel's one key.
fn job(kernel: &str) -> Sandbox {
    Sandbox::with_job(&[("portable = \"add.cl\"", kernel)])
}

/// Runs the job, which must succeed, and tells whether its receipt records the device's floats.
fn has_device_floats(sandbox: &Sandbox, finished: Finished) -> bool {
    let launch = finished.ok()["launches"][0].take();
    assert_eq!(launch["verdict"], "unanimous");
    sandbox.tercet(&["verify", "out/receipt.json"]).expect_status(0);
    launch["device_floats"] == true
}

#[test]
#[ignore = "needs rusticl"]
fn integers_run_by_default_and_floats_on_request_needs_rusticl() {
    for language in ["portable", "opencl"] {
        let (form, on_opencl) = (format!("{language} = 'add.cl'"), ["--devices", "opencl"]);
        let sandbox = job(&form);
        assert!(!has_device_floats(&sandbox, sandbox.run(&on_opencl)));
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);
        sandbox.write("add.cl", SCALE).run(&on_opencl).failed(
            1,
            "unsupported",
            &["`0.5f`", SETTING],
        );

        let sandbox = job(&format!("{form}\nfloat = 'device'"));
        assert!(has_device_floats(&sandbox, sandbox.write("add.cl", SCALE).run(&on_opencl)));
        assert_eq!(load::<i32>(sandbox.path("out/b.npy")), ADD_RESULT);

        let unlike = "[redundancy]\nbackends = ['native', 'opencl']";
        let args = ["--devices", "native,opencl", "--policy", "p.toml"];
        if language == "portable" {
            sandbox.write("p.toml", unlike).run(&args).failed(
                1,
                "no_device",
                &["one model and compiler"],
            );
        }
    }
}

#[test]
fn a_foreign_binary_needs_the_setting_on_a_device_without_strict_floats() {
    let run = |more: &str| {
        let job = format!(
            "buffers.y = {{ dtype = 'u32', shape = [4], fill = 7, save = 'y.npy' }}
launch = [{{ kernel = 'idle', global = [4], args = [{{ inout = 'y' }}] }}]
[kernels.idle]
opencl_binary = 'idle.bin'
signature = ['u32* y']
{more}"
        );
        let sandbox = Sandbox::new();
        sandbox.write("job.toml", job).write("idle.bin", "1").build_stand_ins();
        let mut command = sandbox.command(&["run", "job.toml", "--json", "--devices", "opencl"]);
        command.env("LD_LIBRARY_PATH", sandbox.path("")).env("STAND_IN_OPENCL", "sloppy");
        let finished = sandbox.start(command.env("TERCET_CACHE", sandbox.path("cache"))).finish();
        (sandbox, finished)
    };
    run("").1.failed(1, "unsupported", &["denormals", SETTING]);
    let (sandbox, finished) = run("float = 'device'");
    assert!(has_device_floats(&sandbox, finished));
}

#[test]
fn an_image_that_was_built_with_the_setting_keeps_needing_it() {
    let sandbox = job("portable = 'add.cl'\nimage = 'add.image'\nfloat = 'device'");
    sandbox.tercet(&["build", "job.toml"]).expect_status(0);
    assert!(has_device_floats(&sandbox, sandbox.run(&[])));
    let strict = job("image = 'add.image'");
    strict.write("add.image", sandbox.read("add.image")).run(&[]).failed(
        2,
        "invalid_input",
        &[SETTING],
    );
}

//! A Git LFS pointer, and a path with backslashes, are named as such.

use crate::support::{ADD_KERNEL, INVALID, Sandbox, refused};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1
oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393
size 12345
";

#[test]
fn an_lfs_pointer_is_named_wherever_a_file_is_expected() {
    let is_named = |sandbox: &Sandbox, file: &str| {
        sandbox.write(file, POINTER);
        refused(sandbox, INVALID, "job.toml:", &[file, "Git LFS pointer", "git lfs pull"]);
    };
    for file in ["a.npy", "a.npz", "a.safetensors"] {
        is_named(&Sandbox::with_job(&[("a.npy", file)]), file);
    }
    // Nothing else would refuse a raw file of the right length.
    let raw = format!("'a.bin', dtype = 'u8', shape = [{}]", POINTER.len());
    is_named(&Sandbox::with_job(&[("\"a.npy\"", &raw)]), "a.bin");

    for key in ["portable", "opencl", "cuda", "image", "onnx", "library", "ptx", "opencl_binary"] {
        let needs_signature = ["library", "ptx", "opencl_binary"].contains(&key);
        let signature = if needs_signature { "\nsignature = ['i32* a']" } else { "" };
        let form = format!("{key} = 'big.file'{signature}");
        let mut edits = vec![("portable = \"add.cl\"", &*form)];
        edits.extend(["onnx", "library"].contains(&key).then_some(("global = [4]\n", "")));
        is_named(&Sandbox::with_job(&edits), "big.file");
    }

    let sandbox = Sandbox::with_job(&[]);
    sandbox.write("add.cl", format!("#include \"table.h\"\n{ADD_KERNEL}"));
    is_named(&sandbox, "table.h");
}

#[test]
fn a_backslash_in_a_jobs_path_is_named() {
    for (old, new, place, words) in [
        ("\"a.npy\"", r#""data\a.npy""#, "5:", "a backslash starts an escape"),
        ("\"a.npy\"", r#""C:\Users\a.npy""#, "5:", "a backslash starts an escape"),
        ("\"a.npy\"", r#""data\test.npy""#, "5:14", "backslash in double quotes"),
        ("\"a.npy\"", r"'data\a.npy'", "5:14", "backslash does not separate folders"),
        ("\"add.cl\"", r#""src\\add.cl""#, "2:12", "backslash does not separate folders"),
        ("portable = \"add.cl\"", r#"image = "out\built.image""#, "2:9", "backslash in double"),
    ] {
        refused(&Sandbox::with_job(&[(old, new)]), INVALID, &format!("job.toml:{place}"), &[words]);
    }
    let sandbox = Sandbox::with_job(&[("\"a.npy\"", r"'odd\a.npy'")]);
    sandbox.write(r"odd\a.npy", sandbox.read("a.npy")).run(&[]).ok();
}

#[test]
fn a_backslash_in_a_policys_path_is_named() {
    let sandbox = Sandbox::with_job(&[]);
    let absent = sandbox.path("absent").display().to_string();
    for (policy, words) in [
        (r#"heartbeat.path = "C:\data\beat""#.into(), "a backslash starts an escape"),
        (r"heartbeat.path = 'C:\data\beat'".into(), "backslash does not separate folders"),
        (format!(r#"heartbeat.path = "{absent}\tercet/beat""#), "backslash in double quotes"),
        // The file is read before any broker is dialled.
        (
            format!("nats.servers = ['127.0.0.1:1']\nnats.password_file = '{absent}\\password'"),
            "backslash does not separate folders",
        ),
    ] {
        sandbox.write("p.toml", policy);
        sandbox.run(&["--policy", "p.toml"]).failed(2, "invalid_input", &[words]);
    }
}

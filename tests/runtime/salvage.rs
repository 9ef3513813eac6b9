//! A GPU's memory outlives its worker.

mod needs_gpu {
    use crate::support::*;
    use tercet::report::Verdict;
    use tercet::{ErrorKind, Source};

    /// Large enough for memory of its own, and more than a lane keeps of spare buffers.
    const LEN: u32 = (9 << 20) + 3;

    fn after_two_launches(policy: &str) -> Chain {
        let mut chain = Chain::of(open("cuda", policy), LEN);
        (0..2).for_each(|_| _ = chain.step());
        chain
    }

    /// Takes a step, and says whether any lane was sent a value for it.
    fn step_needs_an_upload(chain: &mut Chain) -> bool {
        assert_eq!(chain.step().verdict, Verdict::Unanimous);
        chain.rt.settle().unwrap();
        let uploaded = chain.rt.faults_fired() != [0];
        chain.rt.clear_faults();
        uploaded
    }

    /// Descriptors that wait in this process's sockets, and those that it has open.
    fn descriptors() -> (usize, usize) {
        let all = std::fs::read_dir("/proc/self/fdinfo").unwrap();
        let about = all.filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok());
        let waiting = |about: &str| about.split_once("scm_fds:")?.1.trim().parse().ok();
        about.fold((0, 0), |(sum, open), about| (sum + waiting(&about).unwrap_or(0), open + 1))
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_new_worker_is_sent_nothing_and_nothing_piles_up() {
        if !in_own_process(&[]) {
            return;
        }
        let mut chain = after_two_launches("");
        let (_, open) = descriptors();
        for _ in 0..4 {
            inject(&chain.rt, &["upload:lane=all"]);
            // The fault waits for an upload from this launch on.
            chain.step();
            kill_workers(&chain.rt);
            assert!(!step_needs_an_upload(&mut chain));
            eventually("the old worker's end", || descriptors().1 <= open);
            // The labels, and for each lane the key and up to three buffers that have held the
            // state.
            assert!((1 + 3 * 2..=1 + 3 * 4).contains(&descriptors().0), "{:?}", descriptors());
        }
        chain.verify();
        let Chain { rt, state, key, .. } = chain;
        drop((state, key));
        rt.settle().unwrap();
        eventually("the memory's release", || descriptors().0 == 1);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn survivors_with_the_same_damage_on_every_lane_are_not_believed() {
        let mut chain = after_two_launches("scrub.buffers = 'off'\nquarantine.strikes = 10");
        inject(&chain.rt, &["decay:lane=all,common=true"]);
        chain.step();
        assert_eq!(chain.rt.faults_fired(), [3]);
        chain.rt.clear_faults();
        kill_workers(&chain.rt);
        chain.step();
        chain.verify();
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_large_card_has_a_spare_unless_the_policy_says_otherwise() {
        if !in_own_process(&[]) {
            return;
        }
        for (policy, may_have_spare) in [("", true), ("workers.spare = false", false)] {
            let mut chain = after_two_launches(policy);
            std::thread::sleep(std::time::Duration::from_secs(3));
            let before = children();
            kill_workers(&chain.rt);
            chain.step();
            let is_large = chain.rt.inventory().devices[0].memory >= 35 << 30;
            let was_spare = chain.rt.worker_pids().iter().any(|pid| before.contains(pid));
            assert_eq!(was_spare, may_have_spare && is_large, "`{policy}`");
            chain.verify();
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_spare_takes_over_after_a_fault_on_the_device() {
        let mut chain = after_two_launches("workers.spare = true\nrecovery.kernel_fault = []");
        let wild = "__global__ void wild(unsigned* out) { out[1ull << 38] = 1; }";
        let wild = chain.rt.kernel(Source::cuda("wild", wild)).unwrap();
        inject(&chain.rt, &["upload:lane=all"]);
        let error = wild.launch([1]).in_out(&chain.state).run().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::KernelFault, "{error}");
        assert!(!step_needs_an_upload(&mut chain));
        chain.verify();
    }
}

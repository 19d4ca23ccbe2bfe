//! Slurm, through stand-ins for its variables and its commands.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{SMALL, Sandbox, assert_refused};

#[test]
fn tasks_of_srun_that_would_each_train_the_same_run_are_refused() {
    let sandbox = Sandbox::new();
    let launch = |flags: &str, variables: &[(&str, &str)]| {
        sandbox
            .command(&format!("train {SMALL} --frames 1 {flags}"))
            .envs(variables.iter().copied())
            .output()
            .unwrap()
    };
    #[cfg(not(feature = "mpi"))]
    for rank in ["0", "2"] {
        assert_refused(
            &launch("--seed 1", &[("PMIX_RANK", rank), ("SLURM_STEP_NUM_TASKS", "3")]),
            "built without MPI",
        );
    }
    assert_refused(&launch("", &[("SLURM_STEP_NUM_TASKS", "3")]), "would each train the same run");
    assert!(!sandbox.path("runs").exists());
    assert!(launch("--seed 2", &[("SLURM_STEP_NUM_TASKS", "3")]).status.success());
    assert!(launch("", &[("SLURM_STEP_NUM_TASKS", "1")]).status.success());
}

#[test]
fn the_example_job_is_requeued_only_if_it_was_not_cancelled() {
    let sandbox = Sandbox::new();
    // As in Slurm, `Incomplete` leaves a job alone that has been cancelled.
    let scontrol = "[ \"$2\" = Incomplete ] && [ \"$STATE\" = cancelled ] || touch \"requeued-$STATE\"";
    for (name, script) in [("srun", "exit 130"), ("scontrol", scontrol)] {
        sandbox.write(name, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap());
    for state in ["running", "cancelled"] {
        let mut job = Command::new("bash");
        job.args([concat!(env!("CARGO_MANIFEST_DIR"), "/examples/slurm.sh"), "run"])
            .current_dir(sandbox.path(""));
        let status =
            job.envs([("PATH", path.as_str()), ("STATE", state), ("SLURM_JOB_ID", "7")]).status().unwrap();
        assert_eq!(status.code(), Some(130));
        assert_eq!(sandbox.path(&format!("requeued-{state}")).exists(), state == "running");
    }
}

//! Each device that is built in is held to the default one, and each that is not must say so.

use crate::support::{SMALL, Sandbox, signal};

const DEVICES: [(&str, bool); 2] =
    [("libtorch", cfg!(feature = "libtorch")), ("cuda", cfg!(feature = "cuda"))];

#[test]
fn what_is_not_built_in_is_refused_with_the_command_that_builds_it() {
    let sandbox = Sandbox::new();
    for (device, _) in DEVICES.iter().filter(|(_, is_built_in)| !is_built_in) {
        sandbox
            .refuses(&format!("train {SMALL} --device {device} --out run"), &format!("--features {device}`"));
    }
    if !cfg!(feature = "mpi") {
        let output =
            sandbox.command(&format!("train {SMALL} --out run")).env("OMPI_COMM_WORLD_SIZE", "4").output();
        crate::support::assert_refused(&output.unwrap(), "--features mpi`");
    }
    assert!(!sandbox.path("run").exists());
}

/// The default device is among them, so that this has something to run in any build.
fn built_in() -> impl Iterator<Item = &'static str> {
    ["cpu"]
        .into_iter()
        .chain(DEVICES.into_iter().filter_map(|(device, is_built_in)| is_built_in.then_some(device)))
}

#[test]
fn gradients_match_those_of_the_default_device() {
    let sandbox = Sandbox::new();
    sandbox.run("demos --env BabyAI-GoToLocalS6N3-v0 --episodes 20 --out d.npz");
    let heads = "--aux target_cell,see_obj@detached,visit_proportion:continuous";
    let commands = [
        format!("train {SMALL} {heads} --frames 1"),
        format!("train {SMALL} --frames 1 --mix BabyAI-MiniBossLevel-v0 --core gru --mission phrases --repeat-penalty 1 --glance true"),
        "train --env Pendulum-v1 --core lstm --width 16 --steps 8 --frames 1 --eval-episodes 1".into(),
        "train --algo rdpg --env Pendulum-v1 --aux velocity --width 16 --warmup 0 --frames 1 --eval-episodes 1".into(),
        format!("imitate --demos d.npz {heads} --width 16 --epochs 1 --eval-episodes 1"),
    ];
    for (index, command) in commands.iter().enumerate() {
        // With so large an epsilon, Adam's steps are in proportion to the gradients.
        let train = |flags: &str, name: &str| {
            sandbox.run(&format!("{command} --precision f32 --adam-epsilon 1 {flags} --out {name}{index}"));
            format!("{name}{index}")
        };
        let reference = train("--lr 0.2", "reference");
        let moved = sandbox.distance(&reference, &train("--lr 0", "start"));
        for device in built_in() {
            let apart = sandbox
                .distance(&reference, &train(&format!("--lr 0.2 --shards 3 --device {device}"), device));
            assert!(
                moved > 1e-3 && apart < 1e-3 * moved,
                "{device}, {command}: {apart} apart, after moving {moved}"
            );
        }
    }
}

#[test]
fn a_checkpoint_moves_between_devices() {
    let sandbox = Sandbox::new();
    let mut command = format!("train {SMALL} --log-every 128 --frames 1G --out run");
    let mut logged = Vec::new();
    for device in built_in().chain(["cpu"]) {
        let mut running = sandbox.spawn(&format!("{command} --device {device}"));
        sandbox.await_rows("run", logged.len() + 3);
        signal(running.0.id(), "INT");
        assert_eq!(running.0.wait().unwrap().code(), Some(130));
        let all = sandbox.log("run")["time/seconds"].clone();
        assert!(all.starts_with(&logged));
        logged = all;
        command = "train --resume run".into();
    }
}

//! Runs the command, and reads what it writes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use protobuf::Message;
use tensorboard_proto::event::Event;

/// Flags for a run of 128 frames an update that takes no time.
pub const SMALL: &str =
    "--env BabyAI-GoToLocalS6N3-v0 --envs 16 --steps 8 --minibatches 2 --width 24 --eval-episodes 20";

/// A temporary working directory.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_auxrl"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running(self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Expects success, and gives the standard output.
    pub fn run(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn train(&self, flags: &str) -> String {
        self.run(&format!("train {SMALL} {flags}"))
    }

    /// Expects an error whose message holds `cause`.
    pub fn refuses(&self, arguments: &str, cause: &str) {
        assert_refused(&self.command(arguments).output().unwrap(), cause);
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn summary(&self, run: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(&format!("{run}/summary.json"))).unwrap()
    }

    pub fn files(&self, run: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = std::fs::read_dir(self.path(run)).unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
            .collect()
    }

    /// The bytes of each tensor whose name passes `keep`.
    pub fn weights(&self, run: &str, keep: impl Fn(&str) -> bool) -> BTreeMap<String, Vec<u8>> {
        let bytes = self.read(&format!("{run}/weights.safetensors"));
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
        tensors
            .into_iter()
            .filter(|(name, _)| keep(name))
            .map(|(name, view)| (auxrl::nn::Weights::current_name(&name), view.data().into()))
            .collect()
    }

    /// The log's columns as numbers.
    pub fn numbers(&self, run: &str, keep: impl Fn(&str) -> bool) -> BTreeMap<String, Vec<f32>> {
        self.weights(run, keep)
            .into_iter()
            .map(|(name, bytes)| (name, bytemuck::pod_collect_to_vec(&bytes)))
            .collect()
    }

    /// The largest difference between the learnt weights of two runs.
    pub fn distance(&self, run: &str, other: &str) -> f32 {
        let [own, theirs] = [run, other].map(|run| self.numbers(run, |name| !name.ends_with(".statistics")));
        assert!(own.keys().eq(theirs.keys()));
        own.values()
            .flatten()
            .zip(theirs.values().flatten())
            .map(|(own, theirs)| (own - theirs).abs())
            .fold(0.0, f32::max)
    }

    /// The points of `log.csv`.
    pub fn log(&self, run: &str) -> Curves {
        let mut curves = Curves::new();
        for row in csv::Reader::from_path(self.path(run).join("log.csv")).unwrap().deserialize() {
            let mut row: BTreeMap<String, String> = row.unwrap();
            let frames = row.remove("frames").unwrap().parse().unwrap();
            for (tag, value) in row.into_iter().filter(|(_, value)| !value.is_empty()) {
                curves.entry(tag).or_default().push((frames, value.parse().unwrap()));
            }
        }
        curves
    }

    /// The points of the event files, by TensorBoard's rule: a launch drops those from its step on.
    pub fn events(&self, run: &str) -> Curves {
        let mut curves = Curves::new();
        for (_, bytes) in self.files(run).into_iter().filter(|(name, _)| name.contains("tfevents")) {
            let mut rest = bytes.as_slice();
            while let Some(length) = rest.first_chunk().map(|&length| u64::from_le_bytes(length) as usize) {
                let Some((record, after)) = rest.split_at_checked(length + 16) else { break };
                let event = Event::parse_from_bytes(&record[12..12 + length]).unwrap();
                if event.has_session_log() {
                    curves.values_mut().for_each(|points| points.retain(|point| point.0 < event.step));
                }
                for value in event.get_summary().get_value().iter().filter(|value| value.has_simple_value()) {
                    curves.entry(value.tag.clone()).or_default().push((event.step, value.get_simple_value()));
                }
                rest = after;
            }
        }
        curves
    }

    /// Waits until a run has logged this many rows.
    pub fn await_rows(&self, run: &str, rows: usize) {
        wait_until(|| {
            std::fs::read_to_string(self.path(run).join("log.csv"))
                .is_ok_and(|log| log.lines().count() > rows)
        });
    }
}

/// Frames and values, by tag.
pub type Curves = BTreeMap<String, Vec<(i64, f32)>>;

pub fn without_times(mut curves: Curves) -> Curves {
    curves.retain(|tag, _| !tag.starts_with("time/"));
    curves
}

pub fn assert_same_run(sandbox: &Sandbox, run: &str, reference: &str) {
    assert!(
        sandbox.read(&format!("{run}/weights.safetensors"))
            == sandbox.read(&format!("{reference}/weights.safetensors"))
    );
    assert_eq!(without_times(sandbox.log(run)), without_times(sandbox.log(reference)));
    assert_eq!(sandbox.events(run), sandbox.log(run));
    for figure in ["frames", "episodes", "success", "return"] {
        assert_eq!(sandbox.summary(run)[figure], sandbox.summary(reference)[figure]);
    }
}

pub fn assert_refused(output: &Output, cause: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        matches!(output.status.code(), Some(1 | 2)),
        "{:?}, where `{cause}` was due: {message}",
        output.status
    );
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "the run has hung");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// To a process that the test has started.
pub fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// A process that gets `kill -9` when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub fn assert_near(got: f64, want: f64, what: &str) {
    assert!((got - want).abs() <= 2e-6 * want.abs().max(1.0), "{what}: {got}, not {want}");
}

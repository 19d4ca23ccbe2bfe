//! Where networks run.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{OnceLock, mpsc};

use anyhow::{Result, bail};
use burn::tensor::{Device, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// The CPU, with our own kernels.
    Cpu,
    /// The CPU, through PyTorch's library.
    Libtorch,
    Cuda,
}

auxrl_core::choice!(DeviceKind: Cpu "cpu", Libtorch "libtorch", Cuda "cuda");

impl DeviceKind {
    /// Refuses one that was not built in, or that does not work.
    pub fn open(self) -> Result<Device> {
        let name = self.name();
        let device = match self {
            Self::Cpu => return Ok(Device::flex()),
            Self::Libtorch => libtorch(),
            Self::Cuda => cuda(),
        };
        let Some(device) = device else {
            bail!(
                "this auxrl was built without the device {name}; build it with `cargo install --locked --path . --features {name}`"
            )
        };
        static FAULTS: [OnceLock<Option<String>>; 3] = [const { OnceLock::new() }; 3];
        let try_out = || _ = Tensor::<1>::ones([2], &device).sum().into_scalar::<f32>();
        match FAULTS[self as usize].get_or_init(|| first_panic(try_out)) {
            Some(fault) => bail!("the device {name} does not work here: {fault}"),
            None => Ok(device),
        }
    }
}

/// burn reports a missing driver or card by a panic on a thread of its own; the caller's follows, and names no cause.
/// Neither is printed.
fn first_panic(work: impl FnOnce()) -> Option<String> {
    let (sender, messages) = mpsc::channel();
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        _ = sender.send(auxrl_train::panic_message(info.payload()).to_owned())
    }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(usual);
    outcome.err().map(|_| messages.try_recv().unwrap_or_default())
}

fn libtorch() -> Option<Device> {
    #[cfg(feature = "libtorch")]
    #[expect(deprecated, reason = "burn has no other way to libtorch")]
    return Some(Device::libtorch());
    #[cfg(not(feature = "libtorch"))]
    None
}

fn cuda() -> Option<Device> {
    #[cfg(feature = "cuda")]
    return Some(Device::cuda(0));
    #[cfg(not(feature = "cuda"))]
    None
}

#[test]
fn the_cause_is_the_panic_of_the_other_thread() {
    let work = || std::thread::spawn(|| panic!("no driver")).join().unwrap();
    assert_eq!((first_panic(work), first_panic(|| ())), (Some("no driver".into()), None));
}

//! Where networks run.

use anyhow::{Result, anyhow, bail};
use burn::tensor::{Device, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// The processor, with our own kernels.
    Cpu,
    /// The processor, through PyTorch's library.
    Libtorch,
    Cuda,
}

pub fn build_command(feature: &str) -> String {
    format!("cargo install --locked --path . --features {feature}")
}

impl DeviceKind {
    /// Refuses one that was not built in, or that does not work.
    pub fn open(self) -> Result<Device> {
        let (name, device) = match self {
            Self::Cpu => return Ok(Device::flex()),
            Self::Libtorch => ("libtorch", libtorch()),
            Self::Cuda => ("cuda", cuda()),
        };
        let Some(device) = device else {
            bail!("this auxrl was built without the device {name}; build it with `{}`", build_command(name))
        };
        // burn reports a missing driver or card by a panic, at the first use.
        let try_out =
            std::panic::AssertUnwindSafe(|| Tensor::<1>::ones([2], &device).sum().into_scalar::<f32>());
        let failure = |panic: Box<_>| {
            anyhow!("the device {name} does not work here: {}", auxrl_agent::panic_message(&*panic))
        };
        std::panic::catch_unwind(try_out).map_err(failure).map(|_| device)
    }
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

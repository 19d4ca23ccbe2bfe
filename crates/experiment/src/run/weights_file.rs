//! `weights.safetensors`: every parameter as 32-bit floats, with the format's version and a checksum.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_nn::{RunningMoments, Weight, Weights};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::RunDirectory;

pub const NAME: &str = "weights.safetensors";
/// A file like the weights', with the normalisers alone.
pub const NORMALIZERS: &str = "normalizers.safetensors";
const FORMAT: u32 = 2;
/// The only key of the metadata. Several would be written in a random order, and equal weights should give
/// equal files.
const KEY: &str = "auxrl";

#[derive(Serialize, Deserialize)]
struct Stamp {
    format: u32,
    crc32: u32,
}

fn checksum(weights: &Weights) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    weights.0.values().for_each(|weight| hasher.update(bytemuck::cast_slice(&weight.values)));
    hasher.finalize()
}

impl RunDirectory {
    pub fn write_weights(&self, weights: &Weights) -> Result<()> {
        let normalizers = normalizers_of(weights);
        if !normalizers.0.is_empty() {
            self.write_tensors(NORMALIZERS, &normalizers)?;
        }
        self.write_tensors(NAME, weights)
    }

    fn write_tensors(&self, file: &str, weights: &Weights) -> Result<()> {
        let views = weights.0.iter().map(|(name, weight)| {
            Ok((
                name,
                TensorView::new(Dtype::F32, weight.shape.clone(), bytemuck::cast_slice(&weight.values))?,
            ))
        });
        let stamp = serde_json::to_string(&Stamp { format: FORMAT, crc32: checksum(weights) })?;
        let metadata = HashMap::from([(KEY.to_owned(), stamp)]);
        self.write(file, &safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)
    }
}

/// The weights of the run in `directory`.
pub fn read_weights(directory: &Path) -> Result<Weights> {
    read(&directory.join(NAME))
}

/// The normalisers in a file of weights or of normalisers, or in a run.
pub fn read_normalizers(path: &Path) -> Result<Weights> {
    Ok(normalizers_of(&if path.is_dir() { read_weights(path) } else { read(path) }?))
}

fn normalizers_of(weights: &Weights) -> Weights {
    let kept = weights.0.iter().filter(|(name, _)| RunningMoments::is_stored_as(name));
    Weights(kept.map(|(name, weight)| (name.clone(), weight.clone())).collect())
}

fn read(path: &Path) -> Result<Weights> {
    std::fs::read(path)
        .map_err(Into::into)
        .and_then(|bytes| decode(&bytes))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn decode(bytes: &[u8]) -> Result<Weights> {
    let mut weights = Weights::default();
    for (name, view) in SafeTensors::deserialize(bytes).context("the file is damaged")?.iter() {
        ensure!(view.dtype() == Dtype::F32, "`{name}` is {:?}, not F32", view.dtype());
        weights.0.insert(
            name.into(),
            Weight { shape: view.shape().into(), values: bytemuck::pod_collect_to_vec(view.data()) },
        );
    }
    // A file that another tool saved has no stamp.
    if let Some(stamp) =
        SafeTensors::read_metadata(bytes)?.1.metadata().as_ref().and_then(|metadata| metadata.get(KEY))
    {
        let Stamp { format, crc32 } = serde_json::from_str(stamp).context("the file is damaged")?;
        ensure!(
            (1..=FORMAT).contains(&format),
            "it has format {format}, and this version of auxrl reads up to {FORMAT}"
        );
        ensure!(crc32 == checksum(&weights), "the file is damaged: its checksum does not match");
    }
    ensure!(weights.are_finite(), "the weights are not finite");
    Ok(Weights(weights.0.into_iter().map(|(name, weight)| (Weights::current_name(&name), weight)).collect()))
}

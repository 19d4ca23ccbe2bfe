//! NumPy's `.npz`: named arrays in a zip file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use npyz::{AutoSerialize, DType, NpyFile, Order, WriteOptions, WriterBuilder};
use zip::write::{SimpleFileOptions, ZipWriter};
use zip::{CompressionMethod, ZipArchive};

/// The numbers that are converted at a time.
const CHUNK: usize = 1 << 16;
const MAX_TEXT_BYTES: u64 = 1 << 24;

pub struct Writer<'a>(ZipWriter<BufWriter<&'a mut File>>);

impl<'a> Writer<'a> {
    pub fn new(file: &'a mut File) -> Self {
        Self(ZipWriter::new(BufWriter::new(file)))
    }

    fn start(&mut self, name: &str) -> Result<()> {
        let options =
            SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored).large_file(true);
        Ok(self.0.start_file(format!("{name}.npy"), options)?)
    }

    /// `row` is the shape of one row. Each value is stored as `convert` gives it.
    pub fn array<S: Copy, T: Pod + AutoSerialize>(
        &mut self,
        name: &str,
        (values, row): (&[S], &[usize]),
        convert: impl Fn(S) -> T,
    ) -> Result<()> {
        self.start(name)?;
        let rows = values.len() / row.iter().product::<usize>();
        let shape: Vec<u64> = [rows].iter().chain(row).map(|&side| side as u64).collect();
        WriteOptions::new_header_only()
            .dtype(T::default_dtype())
            .shape(&shape)
            .writer(&mut self.0)
            .write_header_only()?;
        for chunk in values.chunks(CHUNK) {
            let chunk: Vec<T> = chunk.iter().map(|&value| convert(value)).collect();
            self.0.write_all(bytemuck::cast_slice(&chunk))?;
        }
        Ok(())
    }

    pub fn text(&mut self, name: &str, text: &str) -> Result<()> {
        self.start(name)?;
        let dtype = DType::Plain(format!("<U{}", text.chars().count()).parse()?);
        let mut writer = WriteOptions::<str>::new().dtype(dtype).shape(&[]).writer(&mut self.0).begin_nd()?;
        writer.push(text)?;
        Ok(writer.finish()?)
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.0.finish()?.flush()?)
    }
}

pub struct Reader(ZipArchive<BufReader<File>>);

/// What an array is read as, whichever numeric type it was saved in.
pub trait Number: Pod + Into<f64> {
    /// NumPy's name for it.
    const DTYPE: &str;

    /// The nearest.
    fn near(number: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ty => $dtype:literal),*) => {$(
        impl Number for $type {
            const DTYPE: &str = $dtype;

            fn near(number: f64) -> Self {
                number as Self
            }
        }
    )*};
}
numbers!(u8 => "|u1", u32 => "<u4", f32 => "<f4");

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        ensure!(file.metadata()?.is_file(), "it is not a file");
        ensure!(file.metadata()?.len() > 0, "it is empty");
        ZipArchive::new(BufReader::new(file)).map(Self).context("it is cut short, or is not an .npz file")
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// A checksum of the contents, in whichever order and however they are compressed.
    pub fn checksum(&mut self) -> Result<u32> {
        (0..self.0.len())
            .try_fold(0, |sum: u32, index| Ok(sum.wrapping_add(self.0.by_index_raw(index)?.crc32())))
    }

    /// The array, and the bytes that it takes with its header.
    fn entry(&mut self, name: &str) -> Result<(NpyFile<impl Read>, u64)> {
        ensure!(self.has(name), "it is missing");
        let entry = self.0.by_name(&format!("{name}.npy"))?;
        let size = entry.size();
        Ok((NpyFile::new(entry)?, size))
    }

    pub fn text(&mut self, name: &str) -> Result<String> {
        let (array, size) = self.entry(name)?;
        let fits = array.dtype().num_bytes().is_some_and(|bytes| bytes as u64 <= size.min(MAX_TEXT_BYTES));
        ensure!(fits && array.len() == 1, "it is not one text");
        Ok(array.into_vec::<String>()?.remove(0))
    }

    /// An array of `rows`, or of any number of them, each of the shape `row`.
    pub fn array<T: Number>(&mut self, name: &str, rows: Option<usize>, row: &[usize]) -> Result<Vec<T>> {
        self.read(name, rows, row).with_context(|| format!("the array `{name}`"))
    }

    fn read<T: Number>(&mut self, name: &str, rows: Option<usize>, row: &[usize]) -> Result<Vec<T>> {
        let (array, size) = self.entry(name)?;
        let shape = array.shape().iter().map(|&side| side as usize).collect::<Vec<_>>();
        let dtype = array.dtype().descr();
        let due = [&[rows.or(shape.first().copied()).unwrap_or(0)], row].concat();
        ensure!(shape == due, "it has the shape {shape:?}, not {due:?}");
        ensure!(array.order() == Order::C, "it is in Fortran's order, not C's");
        ensure!(array.len() <= size, "it is shorter than its shape");
        let count = array.len() as usize;
        let mut source = array.into_inner();
        let mut values = Vec::new();
        values.try_reserve_exact(count).context("it does not fit in memory")?;
        let from = &mut source;
        let into = &mut values;
        match dtype.trim_matches('\'') {
            own if own == T::DTYPE => each_chunk(from, count, |chunk| {
                into.extend_from_slice(chunk);
                Ok(())
            }),
            "|u1" | "|b1" => convert(from, count, into, |number: u8| number.into()),
            "|i1" => convert(from, count, into, |number: i8| number.into()),
            "<u2" => convert(from, count, into, |number: u16| number.into()),
            "<i2" => convert(from, count, into, |number: i16| number.into()),
            "<u4" => convert(from, count, into, |number: u32| number.into()),
            "<i4" => convert(from, count, into, |number: i32| number.into()),
            "<u8" => convert(from, count, into, |number: u64| number as f64),
            "<i8" => convert(from, count, into, |number: i64| number as f64),
            "<f4" => convert(from, count, into, |number: f32| number.into()),
            "<f8" => convert(from, count, into, |number: f64| number),
            other => bail!("it holds {other}, which is no little-endian number that auxrl reads"),
        }?;
        // The checksum is tested at the end.
        ensure!(source.read(&mut [0]).context("it is damaged")? == 0, "it is longer than its shape");
        Ok(values)
    }
}

fn each_chunk<S: Pod>(
    source: &mut impl Read,
    count: usize,
    mut take: impl FnMut(&[S]) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![S::zeroed(); CHUNK.min(count)];
    (0..count).step_by(CHUNK).try_for_each(|first| {
        let chunk = &mut buffer[..CHUNK.min(count - first)];
        source.read_exact(bytemuck::cast_slice_mut(chunk)).context("it is damaged")?;
        take(chunk)
    })
}

fn convert<S: Pod, T: Number>(
    source: &mut impl Read,
    count: usize,
    into: &mut Vec<T>,
    widen: impl Fn(S) -> f64,
) -> Result<()> {
    each_chunk(source, count, |chunk| {
        let numbers = chunk.iter().map(|&number| widen(number));
        // Floats may round, and whole numbers may not.
        if let Some(number) =
            numbers.clone().find(|&number| T::DTYPE != f32::DTYPE && T::near(number).into() != number)
        {
            bail!("it holds {number}, which is out of range");
        }
        into.extend(numbers.map(T::near));
        Ok(())
    })
}

//! The fused operations that embed a symbolic view in the light of its mission.
//!
//! A batch holds few distinct pairs of a mission and a cell code. Each pair is embedded once, and the view
//! is then gathered from that table.

use auxrl_core::{Observations, SymbolicSpace};
use burn::tensor::{Device, Int, Tensor, TensorData, activation};

use crate::Matrix;
use crate::fused::{Fused, Output};
use crate::linear::mask_inactive;
use crate::math::{add, relu, vectorized};

/// The numbers that embed a cell before the mission modulates it.
pub const PART_WIDTH: usize = 32;
/// The numbers that stand for a cell in the view.
pub const CELL_WIDTH: usize = 8;

/// Finds the missions of a batch, its pairs, and the pair of each cell.
pub fn index(observations: &Observations, space: SymbolicSpace) -> (Vec<&[u8]>, Modulate, Gather) {
    let part_rows = |code: u8| {
        let [first, second, third] = space.decode(code);
        [first, space.parts[0] + second, space.parts[0] + space.parts[1] + third].map(|row| row as u32)
    };
    let (mut missions, mut pairs) = (Vec::new(), Vec::new());
    let mut cell_pairs = vec![0; observations.rows() * space.cells];
    // One more than the latest pair of each code. Pairs up to `earlier` belong to earlier missions.
    let (mut latest, mut earlier) = ([0_u32; 256], 0);
    for (row, cell_pairs) in cell_pairs.chunks_exact_mut(space.cells).enumerate() {
        let (cells, mission) = observations.symbols(row);
        if missions.last() != Some(&mission) {
            missions.push(mission);
            earlier = pairs.len() as u32;
        }
        for (&code, pair) in cells.iter().zip(cell_pairs) {
            let latest = &mut latest[usize::from(code)];
            if *latest <= earlier {
                pairs.push(Pair { mission: missions.len() as u32 - 1, parts: part_rows(code) });
                *latest = pairs.len() as u32;
            }
            *pair = *latest - 1;
        }
    }
    (missions, Modulate { pairs }, Gather { cell_pairs, cells: space.cells })
}

fn indices(values: impl Iterator<Item = u32>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i64> = values.map(i64::from).collect();
    Tensor::from_data(TensorData::from(values.as_slice()), device)
}

struct Pair {
    mission: u32,
    /// The rows of the embedding for the cell's three parts.
    parts: [u32; 3],
}

/// From the parts' embeddings and each mission's scale and shift, a rectified row for each pair.
pub struct Modulate {
    pairs: Vec<Pair>,
}

impl Fused<2> for Modulate {
    fn plain(&self, [parts, missions]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let device = parts.device();
        let part = |part: usize| {
            parts.clone().select(0, indices(self.pairs.iter().map(|pair| pair.parts[part]), &device))
        };
        let missions = missions.select(0, indices(self.pairs.iter().map(|pair| pair.mission), &device));
        let (scale, shift) =
            (missions.clone().narrow(1, 0, PART_WIDTH), missions.narrow(1, PART_WIDTH, PART_WIDTH));
        activation::relu((part(0) + part(1) + part(2)) * (scale + 1.0) + shift).into()
    }

    fn forward(&mut self, inputs: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::zeros(self.pairs.len(), PART_WIDTH);
        let [parts, missions] = inputs.each_ref().map(|input| input.values().as_chunks().0);
        modulate(&self.pairs, parts, missions, output.values_mut().as_chunks_mut().0);
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], output: &Matrix, mut gradient: Matrix) -> [Option<Matrix>; 2] {
        mask_inactive(gradient.values_mut(), output.values());
        let mut gradients = inputs.each_ref().map(Matrix::zeros_like);
        let [parts, missions] = inputs.each_ref().map(|input| input.values().as_chunks().0);
        let [of_parts, of_missions] =
            gradients.each_mut().map(|gradient| gradient.values_mut().as_chunks_mut().0);
        modulate_backward(
            &self.pairs,
            parts,
            missions,
            gradient.values().as_chunks().0,
            of_parts,
            of_missions,
        );
        gradients.map(Some)
    }
}

type Row = [f32; PART_WIDTH];

impl Pair {
    #[inline(always)]
    fn embedding(&self, parts: &[Row]) -> Row {
        let mut sum = parts[self.parts[0] as usize];
        add(&mut sum, &parts[self.parts[1] as usize]);
        add(&mut sum, &parts[self.parts[2] as usize]);
        sum
    }
}

vectorized! {
    /// `missions` holds a row of scales and then a row of shifts for each.
    fn modulate(pairs: &[Pair], parts: &[Row], missions: &[Row], output: &mut [Row]) {
        for (pair, output) in pairs.iter().zip(output) {
            let (embedding, mission) = (pair.embedding(parts), 2 * pair.mission as usize);
            let (scale, shift) = (&missions[mission], &missions[mission + 1]);
            for i in 0..PART_WIDTH {
                output[i] = relu(embedding[i] * (scale[i] + 1.0) + shift[i]);
            }
        }
    }
}

vectorized! {
    fn modulate_backward(
        pairs: &[Pair],
        parts: &[Row],
        missions: &[Row],
        gradient: &[Row],
        of_parts: &mut [Row],
        of_missions: &mut [Row],
    ) {
        for (pair, gradient) in pairs.iter().zip(gradient) {
            let (embedding, mission) = (pair.embedding(parts), 2 * pair.mission as usize);
            let (scale, of_scale) = (&missions[mission], &mut of_missions[mission]);
            let mut of_embedding = [0.0; PART_WIDTH];
            for i in 0..PART_WIDTH {
                of_scale[i] += gradient[i] * embedding[i];
                of_embedding[i] = gradient[i] * (scale[i] + 1.0);
            }
            add(&mut of_missions[mission + 1], gradient);
            for part in pair.parts {
                add(&mut of_parts[part as usize], &of_embedding);
            }
        }
    }
}

/// From a table with a row for each pair, the rows of each frame's cells side by side.
pub struct Gather {
    cell_pairs: Vec<u32>,
    cells: usize,
}

impl Fused<1> for Gather {
    fn plain(&self, [table]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let pairs = indices(self.cell_pairs.iter().copied(), &table.device());
        table.select(0, pairs).reshape([self.cell_pairs.len() / self.cells, self.cells * CELL_WIDTH]).into()
    }

    fn forward(&mut self, [table]: &[Matrix; 1]) -> Output<Matrix> {
        let cells = gather(&self.cell_pairs, table.values().as_chunks().0).into_flattened();
        Matrix::new(cells, self.cell_pairs.len() / self.cells, self.cells * CELL_WIDTH).into()
    }

    fn backward(&self, [table]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_table = table.zeros_like();
        scatter(&self.cell_pairs, gradient.values().as_chunks().0, of_table.values_mut().as_chunks_mut().0);
        [Some(of_table)]
    }
}

fn gather(pairs: &[u32], table: &[[f32; CELL_WIDTH]]) -> Vec<[f32; CELL_WIDTH]> {
    pairs.iter().map(|&pair| table[pair as usize]).collect()
}

vectorized! {
    fn scatter(pairs: &[u32], gradient: &[[f32; CELL_WIDTH]], of_table: &mut [[f32; CELL_WIDTH]]) {
        for (&pair, gradient) in pairs.iter().zip(gradient) {
            add(&mut of_table[pair as usize], gradient);
        }
    }
}

#[test]
fn the_operations_match_their_definitions() {
    use auxrl_core::{Observation, ObservationSpace};

    let space = SymbolicSpace { cells: 3, parts: [3, 2, 2], vocabulary: 3, max_words: 1 };
    let mut observations = Observations::zeros(ObservationSpace::Symbolic(space), 3);
    for (row, (cells, mission)) in [([0, 11, 0], [1]), ([11, 5, 5], [1]), ([5, 0, 0], [2])].iter().enumerate()
    {
        observations.set(row, Observation::Symbolic { cells, mission }).unwrap();
    }
    let (missions, _, gather) = index(&observations, space);
    assert_eq!(missions, [[1], [2]]);
    assert_eq!(gather.cell_pairs, [0, 1, 0, 1, 2, 2, 3, 4, 4]);
    let shapes = [[7, PART_WIDTH], [2, 2 * PART_WIDTH]];
    crate::fused::testing::assert_matches_plain(|| index(&observations, space).1, shapes, 2);
    crate::fused::testing::assert_matches_plain(|| index(&observations, space).2, [[5, CELL_WIDTH]], 1);
}

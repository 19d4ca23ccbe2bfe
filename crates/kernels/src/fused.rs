//! Joins hand-written kernels to burn's automatic differentiation.

use std::fmt;
use std::ops::Range;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Flex};
use burn::tensor::{Device, Int, Tensor, TensorData};

use crate::Matrix;
use crate::matrix::is_default;
use crate::tape::{self, Operand};

/// An operation on `N` tensors that the default device runs as one kernel each way.
pub trait Fused<const N: usize>: Send + Sized + 'static {
    /// The operation's definition. Other devices run it, and tests hold the kernels to it.
    fn plain(&self, inputs: [Tensor<2>; N]) -> Output<Tensor<2>>;

    /// May keep in `self` what [`Fused::backward`] needs.
    fn forward(&mut self, inputs: &[Matrix; N]) -> Output<Matrix>;

    /// The gradient of each input, given that of the output. It is `None` for a constant input.
    fn backward(&self, inputs: &[Matrix; N], output: &Matrix, gradient: Matrix) -> [Option<Matrix>; N];

    fn apply(self, inputs: [Tensor<2>; N]) -> Output<Tensor<2>> {
        if !inputs.iter().all(|input| is_default(&input.device())) {
            return self.plain(inputs);
        }
        let (value, carry) = run_kernels(self, inputs, |output| [output.rows(), output.columns()]);
        Output { value, carry: carry.map(|carry| carry.into_tensor(&Device::flex())) }
    }
}

/// Runs an operation on tensors of the default device, and leaves its backward pass with the tape or with burn's graph if
/// any input is on the autodiff device. Gives its value, in this `shape`, and its carry.
fn run_kernels<F: Fused<N>, const N: usize, const D: usize>(
    mut operation: F,
    inputs: [Tensor<2>; N],
    shape: impl Fn(&Matrix) -> [usize; D],
) -> (Tensor<D>, Option<Matrix>) {
    if !inputs.iter().any(|input| input.device().is_autodiff()) {
        let primitive = |input: Tensor<2>| input.try_into_primitive::<Flex>().expect("the device is flex");
        let Output { value, carry } =
            operation.forward(&inputs.map(|input| Matrix::from_primitive(&primitive(input))));
        return (Tensor::from_primitive::<Flex>(value.clone().into_primitive(shape(&value))), carry);
    }
    if tape::is_recording() {
        let inputs = inputs.map(Operand::of);
        let Output { value, carry } = operation.forward(&inputs.each_ref().map(|input| input.matrix.clone()));
        let backward = move |inputs: &[Matrix], output: &Matrix, gradient| {
            operation
                .backward(inputs.try_into().expect("the inputs are those recorded"), output, gradient)
                .into()
        };
        let shape = shape(&value);
        return (tape::record(inputs.into(), value, shape, backward), carry);
    }
    let inputs = inputs.map(|input| {
        let tracked = input.autodiff().try_into_primitive::<Autodiff<Flex>>();
        tracked.expect("fused operations run without gradient checkpointing")
    });
    let matrices = inputs.each_ref().map(|input| Matrix::from_primitive(input.primitive()));
    let Output { value, carry } = operation.forward(&matrices);
    let nodes = inputs.each_ref().map(|input| input.node());
    let primitive = value.clone().into_primitive(shape(&value));
    let node = Node { operation, inputs: matrices, output: value };
    let tracked = match node.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(prepared) => prepared.finish((), primitive),
        OpsKind::UnTracked(prepared) => prepared.finish(primitive),
    };
    (Tensor::from_primitive::<Autodiff<Flex>>(tracked), carry)
}

pub struct Output<T> {
    pub value: T,
    /// A second result that no gradient flows through: a recurrent core's last state.
    pub carry: Option<T>,
}

impl<T> From<T> for Output<T> {
    fn from(value: T) -> Self {
        Self { value, carry: None }
    }
}

/// The tensors side by side.
pub fn join_columns(mut parts: Vec<Tensor<2>>) -> Tensor<2> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    if !tape::is_recording() || !parts.iter().any(|part| part.device().is_autodiff()) {
        return Tensor::cat(parts, 1);
    }
    let parts: Vec<Operand> = parts.into_iter().map(Operand::of).collect();
    let joined = Matrix::side_by_side(&parts.iter().map(|part| part.matrix.clone()).collect::<Vec<_>>());
    let shape = [joined.rows(), joined.columns()];
    tape::record(parts, joined, shape, |parts, _, gradient| {
        gradient.split_columns(parts.iter().map(Matrix::columns)).into_iter().map(Some).collect()
    })
}

/// Some of a tensor's columns.
pub fn columns(tensor: Tensor<2>, columns: Range<usize>) -> Tensor<2> {
    if columns.len() == tensor.dims()[1] { tensor } else { Columns(columns).apply([tensor]).value }
}

struct Columns(Range<usize>);

impl Fused<1> for Columns {
    fn plain(&self, [input]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        input.narrow(1, self.0.start, self.0.len()).into()
    }

    fn forward(&mut self, [input]: &[Matrix; 1]) -> Output<Matrix> {
        input.narrow(self.0.clone()).into()
    }

    fn backward(&self, [input]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        [Some(gradient.widen(self.0.start, input.columns()))]
    }
}

/// Each row replaced by the one after it, and the last by zeros.
pub struct NextRows;

impl Fused<1> for NextRows {
    fn plain(&self, [input]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let [rows, columns] = input.dims();
        let zeros = Tensor::zeros([1, columns], &input.device());
        Tensor::cat(vec![input, zeros], 0).narrow(0, 1, rows).into()
    }

    fn forward(&mut self, [input]: &[Matrix; 1]) -> Output<Matrix> {
        let later = &input.values()[input.columns()..];
        let mut output = input.zeros_like();
        output.values_mut()[..later.len()].copy_from_slice(later);
        output.into()
    }

    fn backward(&self, [input]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_input = input.zeros_like();
        let later = &mut of_input.values_mut()[input.columns()..];
        later.copy_from_slice(&gradient.values()[..later.len()]);
        [Some(of_input)]
    }
}

/// The sum of two tensors of one shape.
pub struct Sum;

impl Fused<2> for Sum {
    fn plain(&self, [first, second]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        (first + second).into()
    }

    fn forward(&mut self, [first, second]: &[Matrix; 2]) -> Output<Matrix> {
        let mut sum = first.clone();
        sum.add(second);
        sum.into()
    }

    fn backward(&self, _: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        [gradient.clone(), gradient].map(Some)
    }
}

/// Row numbers, for a plain definition to select by.
pub(crate) fn indices(values: impl Iterator<Item = u32>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i64> = values.map(i64::from).collect();
    Tensor::from_data(TensorData::from(values.as_slice()), device)
}

/// An applied operation in the graph.
struct Node<F, const N: usize> {
    operation: F,
    inputs: [Matrix; N],
    output: Matrix,
}

impl<F, const N: usize> fmt::Debug for Node<F, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<F>())
    }
}

impl<F: Fused<N>, const N: usize> Backward<Flex, N> for Node<F, N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let gradient = Matrix::from_primitive(&gradients.consume::<Flex>(&ops.node));
        let of_inputs = self.operation.backward(&self.inputs, &self.output, gradient);
        for (parent, gradient) in ops.parents.into_iter().zip(of_inputs) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                let shape = [gradient.rows(), gradient.columns()];
                gradients.register::<Flex>(parent.id, gradient.into_primitive(shape));
            }
        }
    }
}

/// A scalar loss of the `inputs`, whose `value` and `gradients` were worked out together, in one pass.
pub fn known_loss<const N: usize>(inputs: [Tensor<2>; N], value: f32, gradients: [Matrix; N]) -> Tensor<1> {
    let loss = KnownLoss { value, gradients };
    match inputs.iter().all(|input| is_default(&input.device())) {
        true => run_kernels(loss, inputs, |_| [1]).0,
        false => loss.plain(inputs).value.reshape([1]),
    }
}

struct KnownLoss<const N: usize> {
    value: f32,
    gradients: [Matrix; N],
}

impl<const N: usize> Fused<N> for KnownLoss<N> {
    fn plain(&self, inputs: [Tensor<2>; N]) -> Output<Tensor<2>> {
        let terms = inputs.into_iter().zip(&self.gradients).map(|(input, gradient)| {
            let gradient = gradient.clone().into_tensor(&input.device());
            ((input.clone() - input.detach()) * gradient).sum()
        });
        (terms.reduce(|sum, term| sum + term).expect("a loss has an input") + self.value)
            .reshape([1, 1])
            .into()
    }

    fn forward(&mut self, _: &[Matrix; N]) -> Output<Matrix> {
        Matrix::new(vec![self.value], 1, 1).into()
    }

    fn backward(&self, _: &[Matrix; N], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; N] {
        let factor = gradient.values()[0];
        self.gradients.clone().map(|known| Some(if factor == 1.0 { known } else { known.scaled(factor) }))
    }
}

#[cfg(test)]
pub(crate) mod testing {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::simd::testing::on_every_level;
    use crate::{Precision, init};

    pub fn seeded(cases: u32) -> Config {
        Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
    }

    pub fn assert_close(got: &Matrix, want: &Matrix, tolerance: f32, what: &str) {
        assert_eq!((got.rows(), got.columns()), (want.rows(), want.columns()), "{what}");
        let size = want.values().iter().fold(1.0_f32, |most, value| most.max(value.abs()));
        for (got, want) in got.values().iter().zip(want.values()) {
            assert!((got - want).abs() <= tolerance * size, "{what}: {got}, not {want}");
        }
    }

    /// Holds the kernels of every instruction set to the plain definition on random inputs, of which the
    /// first `tracked` have gradients.
    pub fn assert_matches_plain<F: Fused<N>, const N: usize>(
        operation: impl Fn() -> F,
        shapes: [[usize; 2]; N],
        tracked: usize,
    ) {
        assert_within(2e-4, operation, shapes, tracked);
    }

    /// [`assert_matches_plain`] in both precisions. A bfloat16 has eight significant bits.
    pub fn assert_precisions_match_plain<F: Fused<N>, const N: usize>(
        operation: impl Fn(Precision) -> F,
        shapes: [[usize; 2]; N],
        tracked: usize,
    ) {
        assert_matches_plain(|| operation(Precision::F32), shapes, tracked);
        assert_within(2e-2, || operation(Precision::Auto), shapes, tracked);
    }

    fn assert_within<F: Fused<N>, const N: usize>(
        tolerance: f32,
        operation: impl Fn() -> F,
        shapes: [[usize; 2]; N],
        tracked: usize,
    ) {
        let device = Device::flex().autodiff();
        let random = |[rows, columns]: [usize; 2], index: usize| {
            let mut stream = auxrl_core::seeds::stream(0, "test", &[index as u64]);
            init::normal(rows, columns, 0.5, &mut stream).into_tensor(&device)
        };
        let results = |run: fn(F, [Tensor<2>; N]) -> Output<Tensor<2>>| {
            let inputs: [_; N] = std::array::from_fn(|i| random(shapes[i], i).set_require_grad(i < tracked));
            let output = run(operation(), inputs.clone());
            let gradients = (output.value.clone() * random(output.value.dims(), N)).sum().backward();
            let gradients = inputs[..tracked].iter().map(|input| input.grad(&gradients).unwrap());
            [output.value]
                .into_iter()
                .chain(output.carry)
                .chain(gradients)
                .map(Matrix::of)
                .collect::<Vec<_>>()
        };
        let want = results(|operation, inputs| operation.plain(inputs));
        on_every_level(|| {
            let got = results(F::apply);
            assert_eq!(got.len(), want.len());
            for (index, (got, want)) in got.iter().zip(&want).enumerate() {
                assert_close(got, want, tolerance, &format!("result {index}"));
            }
        });
    }

    #[test]
    fn a_sum_matches_its_definition() {
        assert_matches_plain(|| Sum, [[3, 7]; 2], 2);
    }

    #[test]
    fn the_next_rows_match_their_definition() {
        assert_matches_plain(|| NextRows, [[3, 7]], 1);
    }

    #[test]
    fn some_columns_match_their_definition() {
        assert_matches_plain(|| Columns(2..5), [[3, 7]], 1);
    }

    #[test]
    fn a_known_loss_matches_its_definition() {
        let gradient = Matrix::new(vec![1.0, -2.0, 0.5, 0.0, 3.0, 4.0], 2, 3);
        assert_matches_plain(
            || KnownLoss { value: 1.5, gradients: [gradient.clone(), gradient.transposed()] },
            [[2, 3], [3, 2]],
            2,
        );
    }
}

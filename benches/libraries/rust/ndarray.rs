//! Runs a perceptron with normalized layers on a batch of inputs, and then on inputs one by one.

mod driver;

use driver::Random;
use ndarray::{Array1, Array2, ArrayView1, Axis};

const WIDTHS: [usize; 4] = [784, 256, 128, 10];
const BATCH: usize = 48;

struct Layer {
    /// A row for each output.
    weights: Array2<f32>,
    bias: Array1<f32>,
}

impl Layer {
    fn on_batch(&self, inputs: &Array2<f32>) -> Array2<f32> {
        let sums = inputs.dot(&self.weights.t()) + &self.bias;
        let mean = sums.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
        let spread = sums.std_axis(Axis(1), 0.0).insert_axis(Axis(1));
        ((sums - mean) / (spread + 1e-5)).mapv_into(|value| value.max(0.0))
    }

    fn on_one(&self, input: &Array1<f32>) -> Array1<f32> {
        let sums = self.weights.dot(input) + &self.bias;
        let (mean, spread) = (sums.mean().unwrap(), sums.std(0.0));
        ((sums - mean) / (spread + 1e-5)).mapv_into(|value| value.max(0.0))
    }
}

fn prepare(mut random: Random) -> impl Fn() -> Vec<u8> {
    let layers = Vec::from_iter(WIDTHS.windows(2).map(|widths| Layer {
        weights: Array2::from_shape_simple_fn((widths[1], widths[0]), || random.signed() / 16.0),
        bias: Array1::from_shape_simple_fn(widths[1], || random.signed() / 16.0),
    }));
    let inputs = Array2::from_shape_simple_fn((BATCH, WIDTHS[0]), || random.signed());
    move || {
        let batch = (layers.iter()).fold(inputs.clone(), |values, layer| layer.on_batch(&values));
        let one = |input: ArrayView1<f32>| {
            (layers.iter()).fold(input.to_owned(), |values, layer| layer.on_one(&values))
        };
        let scores = batch.into_iter().chain(inputs.outer_iter().flat_map(one));
        scores.flat_map(f32::to_le_bytes).collect()
    }
}

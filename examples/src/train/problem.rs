use std::iter::zip;

use anyhow::ensure;
use bytemuck::{Pod, Zeroable};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use crate::{Checker, Problem, Size, compare, noise};

/// `output = input × weights + bias`, followed by `tanh` in all layers but the last.
#[derive(Clone, Debug)]
pub struct Layer<T = Vec<f32>> {
    /// A row for each input unit.
    pub weights: T,
    /// One for each output unit.
    pub bias: T,
}

/// A batch of samples, and the untrained network that is to fit them.
#[derive(Debug)]
pub struct Task {
    /// Units in every layer.
    pub width: u32,
    /// Samples in the batch.
    pub batch: u32,
    /// A row for each sample.
    pub inputs: Vec<f32>,
    /// A row for each sample.
    pub targets: Vec<f32>,
    /// The parameters before the first step.
    pub layers: Vec<Layer>,
}

/// The network after training.
#[derive(Debug)]
pub struct Model {
    /// The parameters after the last step.
    pub layers: Vec<Layer>,
    /// The output of the last step's forward pass.
    pub predictions: Vec<f32>,
}

/// The numbers that change from one Adam step to the next.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct AdamStep {
    learning_rate: f32,
    mean_correction: f32,
    square_correction: f32,
}

impl AdamStep {
    /// The values for a step, counting from zero. The rate falls with the square root of time.
    pub fn number(step: u32) -> Self {
        let time = f64::from(step) + 1.0;
        Self {
            learning_rate: (1e-3 / time.sqrt()) as f32,
            mean_correction: (1.0 - 0.9f64.powf(time)).recip() as f32,
            square_correction: (1.0 - 0.999f64.powf(time)).recip() as f32,
        }
    }

    fn apply<'a>(
        self,
        parameters: &mut [f32],
        moments: &mut Vec<[f32; 2]>,
        gradient: impl IntoIterator<Item = &'a f32>,
    ) {
        moments.resize(parameters.len(), [0.0; 2]);
        for ((parameter, [mean, square]), g) in zip(zip(parameters, moments), gradient) {
            *mean = 0.9 * *mean + 0.1 * g;
            *square = 0.999 * *square + 0.001 * g * g;
            let spread = (*square * self.square_correction).sqrt() + 1e-8;
            *parameter -= self.learning_rate * *mean * self.mean_correction / spread;
        }
    }
}

impl Task {
    /// Half the squared error of `predictions`, averaged over the batch.
    pub fn loss(&self, predictions: &[f32]) -> f64 {
        distance(predictions, &self.targets).powi(2) / 2.0 / f64::from(self.batch)
    }

    fn matrix<'a>(&self, elements: &'a [f32]) -> ArrayView2<'a, f32> {
        let width = self.width as usize;
        ArrayView2::from_shape((elements.len() / width, width), elements).expect("whole rows")
    }

    fn train(&self, steps: u32) -> Model {
        let mut layers = self.layers.clone();
        let mut moments = vec![Layer { weights: Vec::new(), bias: Vec::new() }; layers.len()];
        let mut predictions = Array2::default((0, 0));
        for step in (0..steps).map(AdamStep::number) {
            let mut inputs = vec![self.matrix(&self.inputs).to_owned()];
            for (index, layer) in layers.iter().enumerate() {
                predictions =
                    inputs[index].dot(&self.matrix(&layer.weights)) + ArrayView1::from(&layer.bias);
                if index + 1 < layers.len() {
                    inputs.push(predictions.mapv(f32::tanh));
                }
            }
            let mut delta = (&predictions - &self.matrix(&self.targets)) / self.batch as f32;
            for ((layer, moments), input) in zip(zip(&mut layers, &mut moments), &inputs).rev() {
                let below = delta.dot(&self.matrix(&layer.weights).t()) * (1.0 - input * input);
                step.apply(&mut layer.weights, &mut moments.weights, &input.t().dot(&delta));
                step.apply(&mut layer.bias, &mut moments.bias, &delta.sum_axis(Axis(0)));
                delta = below;
            }
        }
        Model { layers, predictions: predictions.into_iter().collect() }
    }
}

impl Problem for Task {
    type Output = Model;

    fn generate(size: Size) -> Self {
        let (width, batch) = size.pick((64, 32), (1024, 1024));
        let mut rng = fastrand::Rng::with_seed(6);
        let mut draw = |len: u32, amplitude| noise(&mut rng, len as usize, amplitude);
        let glorot = (3.0 / width as f32).sqrt();
        let layers = Vec::from_iter(
            (0..4).map(|_| Layer { weights: draw(width * width, glorot), bias: draw(width, 0.1) }),
        );
        let (inputs, targets) = (draw(width * batch, 1.0), draw(width * batch, 1.0));
        Self { width, batch, inputs, targets, layers }
    }

    fn checker(&self, runs: u32) -> Checker<Model> {
        let (start, expected) = (self.layers.clone(), self.train(runs));
        Box::new(move |actual| {
            ensure!(actual.layers.len() == start.len(), "the number of layers changed");
            // Adam moves a parameter a full step however faint its gradient, so rounding sends a
            // few the other way. Only the movement as a whole can be compared.
            for (index, start) in start.iter().enumerate() {
                let (actual, expected) = (&actual.layers[index], &expected.layers[index]);
                for (name, start, actual, expected) in [
                    ("weights", &start.weights, &actual.weights, &expected.weights),
                    ("bias", &start.bias, &actual.bias, &expected.bias),
                ] {
                    let error = distance(actual, expected) / distance(start, expected);
                    ensure!(
                        error <= 0.01,
                        "layer {index}: the change in its {name} is {error:.1e} off the CPU's"
                    );
                }
            }
            compare("predictions", &actual.predictions, &expected.predictions, |a, b| {
                (a - b).abs() <= 0.01
            })
        })
    }
}

/// Euclidean distance; infinite between vectors of unlike lengths.
fn distance(a: &[f32], b: &[f32]) -> f64 {
    if a.len() != b.len() {
        return f64::INFINITY;
    }
    zip(a, b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
}

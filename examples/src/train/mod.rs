//! One Adam step of a four-layer perceptron, with a new learning rate for every run.

mod problem;

use command_graph::{
    Buffer, CommandGraph, Device, Executable, Outcome, Param, Result, Shader, Submission,
};
pub use problem::{AdamStep, Layer, Model, Task};

use crate::Pipeline;

/// The kernels.
pub const WGSL: &str = include_str!("kernels.wgsl");
/// The side of the square of a matrix product that one group computes.
pub const TILE: u32 = 16;

/// Run `n` is training step `n`.
#[derive(Debug)]
pub struct Trainer {
    schedule: Param<AdamStep>,
    layers: Vec<Layer<Buffer<f32>>>,
    predictions: Buffer<f32>,
}

impl Pipeline for Trainer {
    type Problem = Task;

    #[rustfmt::skip] // One step a line.
    fn record(device: &Device, graph: &mut CommandGraph, task: &Task) -> Result<Self> {
        let (width, batch) = (task.width, task.batch);
        let units = width * batch;
        let schedule = Param::new(AdamStep::number(0));
        let shader = Shader::wgsl(WGSL)?.arg("batch", batch).param("schedule", &schedule);
        let matmul = |a: &Buffer<f32>, b: &Buffer<f32>, product: &Buffer<f32>, shape: [u32; 3]| -> Result<_> {
            Ok(shader.kernel("matmul")?.range([shape[1], shape[0]], [TILE; 2]).arg("shape", shape)
                .bind("a", a).bind("b", b).bind("product", product))
        };
        let adam = |parameters: &Buffer<f32>, gradient: &Buffer<f32>| -> Result<_> {
            let moments = device.buffer::<[f32; 2]>(parameters.len())?;
            Ok(shader.kernel("adam")?.over(parameters.len() as u32)
                .bind("gradient", gradient).bind("moments", &moments).bind("parameters", parameters))
        };

        let mut layers = Vec::new();
        let mut inputs = Vec::new();
        let mut activation = device.buffer_from(&task.inputs)?;
        for (index, layer) in task.layers.iter().enumerate() {
            let (weights, bias) = (device.buffer_from(&layer.weights)?, device.buffer_from(&layer.bias)?);
            let input = std::mem::replace(&mut activation, device.buffer(units as usize)?);
            graph.add(matmul(&input, &weights, &activation, [batch, width, width])?)?;
            graph.add(shader.kernel("add_bias")?.over(units).bind("bias", &bias).bind("activation", &activation))?;
            if index + 1 < task.layers.len() {
                graph.add(shader.kernel("activate")?.over(units).bind("activation", &activation))?;
            }
            layers.push(Layer { weights, bias });
            inputs.push(input);
        }

        let targets = device.buffer_from(&task.targets)?;
        let mut delta = device.buffer::<f32>(units as usize)?;
        graph.add(shader.kernel("loss_gradient")?.over(units)
            .bind("activation", &activation).bind("targets", &targets).bind("delta", &delta))?;
        for (index, (Layer { weights, bias }, input)) in layers.iter().zip(&inputs).enumerate().rev() {
            let (weight_gradient, bias_gradient) = (device.buffer(weights.len())?, device.buffer(bias.len())?);
            graph.add(matmul(input, &delta, &weight_gradient, [width, width, batch])?.constant("TRANSPOSE_A", true))?;
            graph.add(shader.kernel("sum_columns")?.over(width).bind("delta", &delta).bind("sums", &bias_gradient))?;
            if index > 0 {
                let above = std::mem::replace(&mut delta, device.buffer(units as usize)?);
                graph.add(matmul(&above, weights, &delta, [batch, width, width])?.constant("TRANSPOSE_B", true))?;
                graph.add(shader.kernel("activate_backward")?.over(units).bind("activation", input).bind("delta", &delta))?;
            }
            graph.add(adam(weights, &weight_gradient)?)?;
            graph.add(adam(bias, &bias_gradient)?)?;
        }
        Ok(Self { schedule, layers, predictions: activation })
    }

    fn submit(&self, executable: &Executable, number: u32) -> Result<Submission> {
        let mut run = executable.run()?;
        run.set(&self.schedule, AdamStep::number(number))?;
        Ok(run.submit())
    }

    async fn output(&self, _: &Outcome) -> Result<Model> {
        let mut layers = Vec::new();
        for Layer { weights, bias } in &self.layers {
            layers.push(Layer { weights: weights.read().await?, bias: bias.read().await? });
        }
        Ok(Model { layers, predictions: self.predictions.read().await? })
    }
}

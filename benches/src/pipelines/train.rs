use anyhow::Result;
use command_graph_examples::train::{AdamStep, Layer, Model, TILE, Task, Trainer, WGSL};
use wgpu::Buffer;

use super::{Packed, Twins, covering, pack};
use crate::systems::handwritten::{Dispatch, Gpu, Handwritten, Kernel, Module, Step};
use crate::systems::peer::Job;

impl Twins for Trainer {
    #[rustfmt::skip] // One step a line.
    fn handwritten(task: &Task, gpu: &Gpu) -> Result<Box<dyn Handwritten>> {
        let module = Module::new(gpu, WGSL, &["shape", "batch", "schedule"])?;
        let [a_b, add_bias, activate, loss_gradient, activate_backward, sum_columns, adam] = module
            .kernels(gpu, ["matmul", "add_bias", "activate", "loss_gradient", "activate_backward", "sum_columns", "adam"])?;
        let at_b = module.kernel(gpu, "matmul", &[("TRANSPOSE_A", 1.0)])?;
        let a_bt = module.kernel(gpu, "matmul", &[("TRANSPOSE_B", 1.0)])?;
        let (width, batch) = (task.width, task.batch);
        let (units, depth) = (covering(width * batch, 256), task.layers.len());
        let matmul = |kernel: &Kernel, a: &Buffer, b: &Buffer, product: &Buffer, shape: [u32; 3]| -> Result<Step> {
            let bound = kernel.bind(gpu, &[("a", a), ("b", b), ("product", product)])?;
            Ok(bound.immediate(shape).groups([shape[1] / TILE, shape[0] / TILE, 1]))
        };

        let layers = Vec::from_iter(task.layers.iter().map(|layer| [&layer.weights, &layer.bias].map(|data| gpu.buffer_from(data))));
        let activations = Vec::from_iter((0..=depth).map(|_| gpu.buffer_from(&task.inputs)));
        let deltas = Vec::from_iter((0..depth).map(|_| gpu.buffer::<f32>(task.inputs.len())));
        let mut levels = Vec::new();
        for (i, [weights, bias]) in layers.iter().enumerate() {
            let output = [("bias", bias), ("activation", &activations[i + 1])];
            levels.push(vec![matmul(&a_b, &activations[i], weights, &activations[i + 1], [batch, width, width])?]);
            levels.push(vec![add_bias.bind(gpu, &output)?.groups(units)]);
            if i + 1 < depth {
                levels.push(vec![activate.bind(gpu, &output)?.groups(units)]);
            }
        }
        let errors = [("activation", &activations[depth]), ("targets", &gpu.buffer_from(&task.targets)), ("delta", &deltas[depth - 1])];
        levels.push(vec![loss_gradient.bind(gpu, &errors)?.immediate(batch).groups(units)]);

        let mut updates = Vec::new();
        for (i, layer) in layers.iter().enumerate().rev() {
            let gradients = layer.each_ref().map(|parameters| gpu.buffer::<u8>(parameters.size() as usize));
            let mut level = vec![
                matmul(&at_b, &activations[i], &deltas[i], &gradients[0], [width, width, batch])?,
                sum_columns.bind(gpu, &[("delta", &deltas[i]), ("sums", &gradients[1])])?.immediate(batch).groups(covering(width, 64)),
            ];
            if i > 0 {
                level.push(matmul(&a_bt, &deltas[i], &layer[0], &deltas[i - 1], [batch, width, width])?);
                levels.push(level);
                level = vec![activate_backward.bind(gpu, &[("activation", &activations[i]), ("delta", &deltas[i - 1])])?.groups(units)];
            }
            levels.push(level);
            for (parameters, gradient) in layer.iter().zip(&gradients) {
                let len = parameters.size() as u32 / 4;
                let state = [("gradient", gradient), ("moments", &gpu.buffer::<[f32; 2]>(len as usize)), ("parameters", parameters)];
                updates.push((adam.bind(gpu, &state)?, covering(len, 256)));
            }
        }
        let outputs = layers.into_iter().flatten().chain([activations[depth].clone()]).collect();
        Ok(Box::new(Training { levels, updates, outputs, runs: 0 }))
    }

    fn cuda(task: &Task) -> Job<'_> {
        Job::new("train")
            .bytes("parameters", pack(&parameters(&task.layers)))
            .array("inputs", &task.inputs)
            .array("targets", &task.targets)
            .value("width", task.width)
            .value("batch", task.batch)
    }

    fn pack(model: Model) -> Vec<u8> {
        pack(&[parameters(&model.layers), vec![&model.predictions]].concat())
    }

    fn unpack(task: &Task, packed: &mut Packed<'_>) -> Result<Model> {
        let layers = task.layers.iter().map(|Layer { weights, bias }| {
            Ok(Layer { weights: packed.take(weights.len())?, bias: packed.take(bias.len())? })
        });
        let layers = layers.collect::<Result<_>>()?;
        Ok(Model { layers, predictions: packed.take(task.targets.len())? })
    }
}

fn parameters(layers: &[Layer]) -> Vec<&[f32]> {
    layers.iter().flat_map(|layer| [&layer.weights[..], &layer.bias]).collect()
}

struct Training {
    /// The forward and backward passes.
    levels: Vec<Vec<Step>>,
    /// The Adam kernels and their groups. Each round gives them its rate as an immediate.
    updates: Vec<(Dispatch, [u32; 3])>,
    outputs: Vec<Buffer>,
    runs: u32,
}

impl Handwritten for Training {
    fn submit(&mut self, gpu: &Gpu) -> Result<()> {
        let step = AdamStep::number(self.runs);
        self.runs += 1;
        let updates = self.updates.iter().cloned();
        let last = updates.map(|(adam, groups)| adam.immediate(step).groups(groups)).collect();
        gpu.submit(self.levels.iter().chain([&last]));
        Ok(())
    }

    fn output(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        gpu.read_all(&self.outputs)
    }
}

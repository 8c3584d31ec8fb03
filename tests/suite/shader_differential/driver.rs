//! Runs SPIR-V directly on the Vulkan driver, with no code of the library's in between.

use ash::vk;

use crate::harness::TestResult;

/// A dispatch of the entry point `main`. Each descriptor's binding is its index in `buffers`.
pub struct Dispatch<'a> {
    pub words: &'a [u32],
    pub workgroup_count: u32,
    pub buffers: &'a [(vk::DescriptorType, Vec<u8>)],
    pub push_constants: &'a [u8],
    /// The `SpecId` and the bits of each 32-bit specialization constant.
    pub constants: &'a [(u32, u32)],
}

/// A device with every Vulkan 1.3 feature that it supports.
pub struct Driver {
    _entry: ash::Entry,
    instance: ash::Instance,
    physical_device: vk::PhysicalDevice,
    device: ash::Device,
    queue_family: u32,
}

impl Driver {
    /// `None` if no Vulkan 1.3 device has this name.
    pub fn open_device(name: &str) -> TestResult<Option<Self>> {
        // SAFETY: the handles are used only with the objects that created them, and each chained
        // structure is core in the version that the device has.
        unsafe {
            let Ok(entry) = ash::Entry::load() else { return Ok(None) };
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
            let info = vk::InstanceCreateInfo::default().application_info(&application);
            let instance = entry.create_instance(&info, None)?;
            let Some(physical_device) =
                instance.enumerate_physical_devices()?.into_iter().find(|&it| {
                    let properties = instance.get_physical_device_properties(it);
                    properties.api_version >= vk::API_VERSION_1_3
                        && properties
                            .device_name_as_c_str()
                            .is_ok_and(|it| it.to_bytes() == name.as_bytes())
                })
            else {
                instance.destroy_instance(None);
                return Ok(None);
            };
            let families = instance.get_physical_device_queue_family_properties(physical_device);
            let family =
                families.iter().position(|it| it.queue_flags.contains(vk::QueueFlags::COMPUTE));
            let queue_family = family.ok_or("the device has no compute queue")? as u32;
            let mut features_11 = vk::PhysicalDeviceVulkan11Features::default();
            let mut features_12 = vk::PhysicalDeviceVulkan12Features::default();
            let mut features_13 = vk::PhysicalDeviceVulkan13Features::default();
            let mut features = vk::PhysicalDeviceFeatures2::default()
                .push_next(&mut features_11)
                .push_next(&mut features_12)
                .push_next(&mut features_13);
            instance.get_physical_device_features2(physical_device, &mut features);
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(queue_family)
                .queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .push_next(&mut features);
            let device = instance.create_device(physical_device, &info, None)?;
            Ok(Some(Self { _entry: entry, instance, physical_device, device, queue_family }))
        }
    }

    /// Returns the contents of each buffer after the dispatch.
    pub fn run_dispatch(&self, dispatch: &Dispatch<'_>) -> TestResult<Vec<Vec<u8>>> {
        let device = &self.device;
        // SAFETY: the shader is valid, and accesses only these descriptors and within their sizes.
        // Nothing is read or destroyed until the queue is idle.
        unsafe {
            let buffers = dispatch.buffers.iter().map(|(_, bytes)| self.create_buffer(bytes));
            let buffers = buffers.collect::<TestResult<Vec<_>>>()?;
            let bindings =
                Vec::from_iter((0..).zip(dispatch.buffers).map(|(binding, &(ty, _))| {
                    vk::DescriptorSetLayoutBinding::default()
                        .binding(binding)
                        .descriptor_type(ty)
                        .descriptor_count(1)
                        .stage_flags(vk::ShaderStageFlags::COMPUTE)
                }));
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let sizes =
                Vec::from_iter(bindings.iter().map(|it| vk::DescriptorPoolSize {
                    ty: it.descriptor_type,
                    descriptor_count: 1,
                }));
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(pool)
                .set_layouts(&set_layouts);
            let set = device.allocate_descriptor_sets(&info)?[0];
            for (binding, &(buffer, ..)) in bindings.iter().zip(&buffers) {
                let range = [vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }];
                let write =
                    vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding.binding);
                device.update_descriptor_sets(
                    &[write.descriptor_type(binding.descriptor_type).buffer_info(&range)],
                    &[],
                );
            }
            let size = dispatch.push_constants.len() as u32;
            let ranges = [vk::PushConstantRange {
                stage_flags: vk::ShaderStageFlags::COMPUTE,
                offset: 0,
                size,
            }];
            let info = vk::PipelineLayoutCreateInfo::default()
                .set_layouts(&set_layouts)
                .push_constant_ranges(&ranges);
            let layout = device.create_pipeline_layout(&info, None)?;
            let pipeline = self.create_pipeline(dispatch, layout)?;

            self.submit_and_wait(|commands| {
                let bind_point = vk::PipelineBindPoint::COMPUTE;
                device.cmd_bind_pipeline(commands, bind_point, pipeline);
                device.cmd_bind_descriptor_sets(commands, bind_point, layout, 0, &[set], &[]);
                device.cmd_push_constants(
                    commands,
                    layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    dispatch.push_constants,
                );
                device.cmd_dispatch(commands, dispatch.workgroup_count, 1, 1);
            })?;

            let mut contents = Vec::new();
            for ((buffer, memory, pointer), (_, bytes)) in buffers.into_iter().zip(dispatch.buffers)
            {
                contents.push(std::slice::from_raw_parts(pointer, bytes.len()).to_vec());
                device.destroy_buffer(buffer, None);
                device.free_memory(memory, None);
            }
            device.destroy_pipeline(pipeline, None);
            device.destroy_pipeline_layout(layout, None);
            device.destroy_descriptor_pool(pool, None);
            device.destroy_descriptor_set_layout(set_layouts[0], None);
            Ok(contents)
        }
    }

    /// A buffer that holds `bytes`, its memory, and the address at which that is mapped.
    fn create_buffer(&self, bytes: &[u8]) -> TestResult<(vk::Buffer, vk::DeviceMemory, *mut u8)> {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::UNIFORM_BUFFER;
        let flags = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        // SAFETY: the memory is of a type that the buffer accepts, and at least as large as `bytes`.
        unsafe {
            let info = vk::BufferCreateInfo::default().size(bytes.len() as u64).usage(usage);
            let buffer = self.device.create_buffer(&info, None)?;
            let requirements = self.device.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical_device);
            let (index, _) = (0..)
                .zip(types.memory_types_as_slice())
                .find(|(index, ty)| {
                    requirements.memory_type_bits >> index & 1 != 0
                        && ty.property_flags.contains(flags)
                })
                .ok_or("the device has no host-coherent memory")?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(requirements.size)
                .memory_type_index(index);
            let memory = self.device.allocate_memory(&info, None)?;
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            let pointer =
                self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())?.cast::<u8>();
            pointer.copy_from(bytes.as_ptr(), bytes.len());
            Ok((buffer, memory, pointer))
        }
    }

    fn create_pipeline(
        &self,
        dispatch: &Dispatch<'_>,
        layout: vk::PipelineLayout,
    ) -> TestResult<vk::Pipeline> {
        let entries =
            Vec::from_iter((0..).zip(dispatch.constants).map(|(index, &(constant_id, _))| {
                vk::SpecializationMapEntry { constant_id, offset: 4 * index, size: 4 }
            }));
        let data =
            Vec::from_iter(dispatch.constants.iter().flat_map(|(_, bits)| bits.to_ne_bytes()));
        let specialization = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
        // SAFETY: the module is valid and fits `layout`, and a pipeline does not need its module.
        unsafe {
            let module = self.device.create_shader_module(
                &vk::ShaderModuleCreateInfo::default().code(dispatch.words),
                None,
            )?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main")
                .specialization_info(&specialization);
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            let pipelines =
                self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            self.device.destroy_shader_module(module, None);
            Ok(pipelines.map_err(|(_, result)| result)?[0])
        }
    }

    fn submit_and_wait(&self, record: impl FnOnce(vk::CommandBuffer)) -> TestResult {
        let device = &self.device;
        // SAFETY: the command buffer is recorded once, and its pool outlives its execution.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.queue_family);
            let pool = device.create_command_pool(&info, None)?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?;
            device.begin_command_buffer(commands[0], &Default::default())?;
            record(commands[0]);
            let barrier = vk::MemoryBarrier::default()
                .src_access_mask(vk::AccessFlags::SHADER_WRITE)
                .dst_access_mask(vk::AccessFlags::HOST_READ);
            let (source, target) =
                (vk::PipelineStageFlags::COMPUTE_SHADER, vk::PipelineStageFlags::HOST);
            device.cmd_pipeline_barrier(
                commands[0],
                source,
                target,
                Default::default(),
                &[barrier],
                &[],
                &[],
            );
            device.end_command_buffer(commands[0])?;
            let queue = device.get_device_queue(self.queue_family, 0);
            device.queue_submit(
                queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?;
            device.queue_wait_idle(queue)?;
            device.destroy_command_pool(pool, None);
            Ok(())
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // SAFETY: every submit has been waited for.
        unsafe {
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

//! Spells out all that passes between the host and the device.

use super::{Expander, Site};
use crate::Result;
use crate::buffer::View;
use crate::builtin::transfer;
use crate::command::HostBuffer;
use crate::compile::task::{Task, TaskIds, Work};
use crate::plan::{HostStep, Port, PortRole};

impl Expander<'_> {
    pub(super) fn port(&mut self, view: &View, role: PortRole, origin: u32) -> usize {
        self.plan.ports.push(Port::for_view(view, role, origin));
        self.plan.ports.len() - 1
    }

    pub(super) fn upload(&mut self, port: usize, dst: &View, site: Site<'_>) -> Result<TaskIds> {
        self.check_provided(dst)?;
        if dst.size == 0 {
            return Ok(TaskIds::new());
        }
        if dst.is_whole_words() && dst.storage.takes_transfers() {
            return Ok([self.push(Work::Upload { port, view: dst.clone() }, site)].into());
        }
        // Transfers move whole words, so a kernel has to spare the neighbouring bytes. It also
        // reaches a shared buffer that takes no transfers.
        let landing = View::internal("upload", dst.widened().size / 4);
        let payload = landing.part(dst.offset % 4..dst.offset % 4 + dst.size).retyped(dst.element);
        self.push(Work::Upload { port, view: landing }, site);
        let calls = transfer::copy(&payload, dst, None, self.target)?;
        calls.into_iter().map(|call| self.gate(call, site)).collect()
    }

    pub(super) fn download(&mut self, port: usize, src: &View, site: Site<'_>) -> Result<TaskIds> {
        self.check_provided(src)?;
        if src.size == 0 {
            return Ok(TaskIds::new());
        }
        let mut view = src.widened();
        if !src.storage.takes_transfers() {
            let words =
                std::mem::replace(&mut view, View::internal("download", src.widened().size / 4));
            for call in transfer::copy(&words, &view, None, self.target)? {
                self.gate(call, site)?;
            }
        }
        Ok([self.push(Work::Download { port, view }, site)].into())
    }

    pub(super) fn host_task(
        &mut self,
        mut step: HostStep,
        buffers: &[HostBuffer],
        site: Site<'_>,
    ) -> Result<TaskIds> {
        let mut ready = TaskIds::from(site.after);
        for buffer in buffers {
            let port = self.port(&buffer.view, PortRole::Internal, site.origin);
            ready.extend(self.download(port, &buffer.view, site)?);
            step.ports.push(port);
        }
        let ports = step.ports.clone();
        let views = buffers.iter().map(|buffer| buffer.view.clone()).collect();
        let task = self.push(Work::Host(Box::new(step), views), Site { after: &ready, ..site });
        let mut ends: TaskIds = [task].into();
        for (buffer, port) in buffers.iter().zip(ports).filter(|(buffer, _)| buffer.writes) {
            ends.extend(self.upload(port, &buffer.view, Site { after: &[task], ..site })?);
        }
        Ok(ends)
    }

    /// The words in which all uses of a node tell the host how they went.
    pub(super) fn report(&mut self, words: u64, role: PortRole, site: Site<'_>) -> View {
        if !self.report_of.contains_key(&site.id) {
            let view = View::internal("report", words);
            let port = self.port(&view, role, site.origin);
            self.report_of.insert(site.id, self.reports.len());
            self.reports.push((view, port));
        }
        self.reports[self.report_of[&site.id]].0.clone()
    }

    /// Zeroes the reports before all else, and downloads them after.
    pub(super) fn finish(mut self) -> Result<Vec<Task>> {
        let reports = std::mem::take(&mut self.reports);
        if reports.is_empty() {
            return Ok(self.tasks);
        }
        let mut main = std::mem::take(&mut self.tasks);
        reports.iter().try_for_each(|(view, _)| self.declare(view))?;
        let shift = self.tasks.len() as u32;
        main.iter_mut().flat_map(|task| &mut task.after).for_each(|id| *id += shift);
        self.tasks.append(&mut main);
        self.tasks.extend(
            reports.into_iter().map(|(view, port)| Task::new(Work::Download { port, view })),
        );
        Ok(self.tasks)
    }
}

//! One line of the table: an operation, and its workload for each interface.

use std::rc::Rc;

use onbeat::runtime::Builder;

use crate::sweep::trial::{Form, Nanos, Trial};

type Workload = dyn Fn(&Trial) -> Nanos;

pub struct Row {
    pub name: String,
    /// The usual size, in `unit`s.
    pub size: usize,
    pub unit: &'static str,
    pub runtime: fn() -> Builder,
    workloads: [Option<Rc<Workload>>; Form::ALL.len()],
}

pub fn row(name: impl Into<String>, size: usize, unit: &'static str) -> Row {
    Row { name: name.into(), size, unit, runtime: Builder::new, workloads: Default::default() }
}

impl Row {
    /// Sets the workload of these interfaces, replacing any that they had.
    pub fn on(mut self, forms: &[Form], workload: impl Fn(&Trial) -> Nanos + 'static) -> Self {
        let workload: Rc<Workload> = Rc::new(workload);
        for &form in forms {
            self.workloads[form as usize] = Some(workload.clone());
        }
        self
    }

    /// Sets the workload of all three Rust task forms.
    pub fn rust(self, workload: impl Fn(&Trial) -> Nanos + 'static) -> Self {
        self.on(&[Form::Async, Form::Fiber, Form::Step], workload)
    }

    /// Sets the workload of both C task forms.
    pub fn c(self, workload: impl Fn(&Trial) -> Nanos + 'static) -> Self {
        self.on(&[Form::CFiber, Form::CStep], workload)
    }

    pub fn runtime(self, runtime: fn() -> Builder) -> Self {
        Self { runtime, ..self }
    }

    /// The usual size with its unit, such as "100 tasks".
    pub fn size_label(&self) -> String {
        format!("{} {}", self.size, self.unit)
    }

    pub fn workload(&self, form: Form) -> Option<&Workload> {
        self.workloads[form as usize].as_deref()
    }
}

//! Lets a burn module of any type stand in for a part of an agent, without a type parameter for each part.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};

use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param,
};
use burn::tensor::{Device, Tensor};
use dyn_clone::DynClone;
use replace_with::replace_with_or_abort;

/// Any burn module that threads can share. Its parameters are learnt, saved and loaded with the rest of the agent.
pub trait Part: DynClone + fmt::Debug + Send + Sync + 'static {
    #[doc(hidden)]
    fn visit_erased(&self, visitor: &mut dyn FnMut(Event));

    #[doc(hidden)]
    fn map_erased(&mut self, mapper: &mut dyn FnMut(Event));

    #[doc(hidden)]
    fn convert(&mut self, conversion: Conversion);

    #[doc(hidden)]
    fn add_devices(&self, devices: Devices) -> Devices;
}

/// A step of a walk through a module. burn's own visitors are generic, so a trait object cannot take them.
#[doc(hidden)]
pub enum Event<'a> {
    Enter(&'a str, &'a str),
    Exit(&'a str, &'a str),
    /// A `Param<Tensor<D>>`, which a mapper may replace.
    Parameter(&'a mut dyn Any),
}

#[doc(hidden)]
pub enum Conversion<'a> {
    Fork(&'a Device),
    ToDevice(&'a Device),
    Train,
    Valid,
    Materialize,
}

struct Relay<'a>(&'a mut dyn FnMut(Event));

impl ModuleVisitor for Relay<'_> {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.0(Event::Enter(name, container));
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        self.0(Event::Exit(name, container));
    }

    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        self.0(Event::Parameter(&mut parameter.clone()));
    }
}

impl ModuleMapper for Relay<'_> {
    fn enter_module(&mut self, name: &str, container: &str) {
        ModuleVisitor::enter_module(self, name, container);
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        ModuleVisitor::exit_module(self, name, container);
    }

    fn map_float<const D: usize>(&mut self, mut parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.0(Event::Parameter(&mut parameter));
        parameter
    }
}

impl<M: Module + Sync + 'static> Part for M {
    fn visit_erased(&self, visitor: &mut dyn FnMut(Event)) {
        self.visit(&mut Relay(visitor));
    }

    fn map_erased(&mut self, mapper: &mut dyn FnMut(Event)) {
        replace_with_or_abort(self, |module| module.map(&mut Relay(mapper)));
    }

    fn convert(&mut self, conversion: Conversion) {
        *self = match conversion {
            Conversion::Fork(device) => self.clone().fork(device),
            Conversion::ToDevice(device) => self.clone().to_device(device),
            Conversion::Train => self.clone().train(),
            Conversion::Valid => self.valid(),
            Conversion::Materialize => self.clone().materialize(),
        };
    }

    fn add_devices(&self, devices: Devices) -> Devices {
        self.collect_devices(devices)
    }
}

/// A part behind one of its traits, as a burn module. It adds nothing to its parameters' names.
pub struct Plugged<T: Part + ?Sized>(pub Box<T>);

/// Runs `$use` with the parameter at its own rank.
macro_rules! at_its_rank {
    ($parameter:ident, $use:expr) => {
        at_its_rank!($parameter, $use, 2 1 3 4 5 6)
    };
    ($parameter:ident, $use:expr, $($rank:literal)*) => {
        $(if let Some($parameter) = $parameter.downcast_mut::<Param<Tensor<$rank>>>() { $use } else)* {
            panic!("a parameter can have at most six axes")
        }
    };
}

impl<T: Part + ?Sized> Plugged<T> {
    fn converted(mut self, conversion: Conversion) -> Self {
        T::convert(&mut self.0, conversion);
        self
    }
}

impl<T: Part + ?Sized> Module for Plugged<T> {
    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        T::visit_erased(&self.0, &mut |event| match event {
            Event::Enter(name, container) => visitor.enter_module(name, container),
            Event::Exit(name, container) => visitor.exit_module(name, container),
            Event::Parameter(parameter) => at_its_rank!(parameter, visitor.visit_float(parameter)),
        });
    }

    fn map<M: ModuleMapper>(mut self, mapper: &mut M) -> Self {
        T::map_erased(&mut self.0, &mut |event| match event {
            Event::Enter(name, container) => mapper.enter_module(name, container),
            Event::Exit(name, container) => mapper.exit_module(name, container),
            Event::Parameter(parameter) => {
                at_its_rank!(parameter, *parameter = mapper.map_float(parameter.clone()))
            }
        });
        self
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        T::add_devices(&self.0, devices)
    }

    fn fork(self, device: &Device) -> Self {
        self.converted(Conversion::Fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.converted(Conversion::ToDevice(device))
    }

    fn train(self) -> Self {
        self.converted(Conversion::Train)
    }

    fn valid(&self) -> Self {
        self.clone().converted(Conversion::Valid)
    }

    fn materialize(self) -> Self {
        self.converted(Conversion::Materialize)
    }
}

impl<T: Part + ?Sized> Clone for Plugged<T> {
    fn clone(&self) -> Self {
        Self(dyn_clone::clone_box(&*self.0))
    }
}

impl<T: Part + ?Sized> fmt::Debug for Plugged<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: Part + ?Sized> ModuleDisplayDefault for Plugged<T> {
    fn content(&self, content: Content) -> Option<Content> {
        content.add_formatted(&format!("{self:?}")).optional()
    }
}

impl<T: Part + ?Sized> ModuleDisplay for Plugged<T> {}

impl<T: Part + ?Sized> Deref for Plugged<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Part + ?Sized> DerefMut for Plugged<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

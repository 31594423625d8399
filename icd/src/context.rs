//! Contexts.

use crate::ffi::property;
use crate::platform::has_device_of;
use crate::prelude::*;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Context {
    pub devices: Vec<Handle>,
    /// By device.
    pub default_queues: BTreeMap<Handle, Handle>,
    /// A user event was released without a status.
    pub lost_unset_event: bool,
    properties: Vec<u64>,
}

impl Driver {
    fn add_context(&mut self, properties: Vec<u64>, devices: Vec<Handle>) -> Handle {
        self.add(Body::Context(Context { devices: devices.clone(), properties, ..Context::default() }), 0, &devices)
    }

    pub fn device_named_by(&mut self, properties: &[u64]) -> Outcome<Handle> {
        let platform = property(properties, CL_CONTEXT_PLATFORM as u64)
            .map_or(self.all_platforms()[0], |platform| platform as Handle);
        Ok(self.platform(platform)?.device)
    }

    pub fn platform_index(&mut self, context: Handle) -> Outcome<usize> {
        let device = self.context(context)?.devices[0];
        let platform = self.device(device)?.platform;
        Ok(self.platform(platform)?.index)
    }
}

pub extern "C" fn create_on_devices(
    properties: List<u64>,
    count: cl_uint,
    devices: List<Handle>,
    notify: usize,
    data: usize,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        let (properties, devices) = (properties.terminated(2), devices.non_empty(count)?);
        driver.device_named_by(&properties)?;
        require(notify != 0 || data == 0, CL_INVALID_VALUE)?;
        for &device in &devices {
            require(driver.device(device)?.platform == driver.device(devices[0])?.platform, CL_INVALID_DEVICE)?;
        }
        Ok(driver.add_context(properties, devices))
    })
}

pub extern "C" fn create_from_type(
    properties: List<u64>,
    wanted: cl_device_type,
    notify: usize,
    data: usize,
    error: Out<cl_int>,
) -> Handle {
    let mut despite_error = 0;
    let context = create(error, |driver| {
        let properties = properties.terminated(2);
        let devices = vec![driver.device_named_by(&properties)?];
        let valid = require(notify != 0 || data == 0, CL_INVALID_VALUE).and(has_device_of(wanted));
        if valid.is_err() && on(Switch::HandleWithError) {
            despite_error = driver.add_context(properties.clone(), devices.clone());
        }
        valid.map(|()| driver.add_context(properties, devices))
    });
    context.max(despite_error)
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let context = driver.context(handle)?;
        Ok(match name {
            CL_CONTEXT_DEVICES if on(Switch::ListsRootDevice) => {
                let first = context.devices[0];
                let platform = driver.device(first)?.platform;
                driver.platform(platform)?.device.into()
            }
            CL_CONTEXT_DEVICES => context.devices[..].into(),
            CL_CONTEXT_NUM_DEVICES => (context.devices.len() as cl_uint).into(),
            CL_CONTEXT_PROPERTIES => context.properties[..].into(),
            CL_CONTEXT_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

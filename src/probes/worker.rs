//! The child process: the only code that loads a driver. It lists the devices, or runs one probe.

use super::checks::{self, Test};
use super::library::{Api, Handle, Library};
use super::model::{Device, Verdict};
use super::rig::{Outcome, Rig, Stop};
use opencl_sys::*;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::ptr::null_mut;

pub const MESSAGES: &str = "messages";

#[derive(Serialize, Deserialize)]
pub enum Task {
    List,
    Probe { id: String, platform: usize, device: usize },
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Devices(Vec<Device>),
    /// Whether a preparation is under way.
    Preparing(bool),
    LeftSpecification,
    Judged(Verdict, Option<String>),
    Unusable(String),
}

/// A file of JSON lines. Standard output will not do, as drivers write to it.
pub struct Channel(File);

impl Channel {
    /// A lost message shows in the parent as a process that ended without a verdict.
    pub fn send(&self, message: &Message) {
        if let Ok(line) = serde_json::to_string(message) {
            let _ = (&self.0).write_all((line + "\n").as_bytes());
        }
    }
}

pub fn run(task: &str, folder: &Path, library: Option<&Path>) -> Result<u8, String> {
    let task: Task = serde_json::from_str(task).map_err(|error| format!("bad task: {error}"))?;
    let messages = super::last_call::keep_in(folder).and_then(|()| File::create(folder.join(MESSAGES)));
    let channel = Channel(messages.map_err(super::words::cannot("write in", folder))?);
    let outcome = Library::open(library).map_err(Stop::Unusable).and_then(|library| match task {
        Task::List => list(library).map(Message::Devices),
        Task::Probe { id, platform, device } => probe(library, &id, platform, device, &channel),
    });
    channel.send(&match outcome {
        Ok(message) => message,
        Err(Stop::Fail(seen)) => Message::Judged(Verdict::Fail, Some(seen)),
        Err(Stop::Skip(why)) => Message::Judged(Verdict::Skip, Some(why)),
        Err(Stop::Unusable(why)) => Message::Unusable(why),
    });
    // Probes leave objects and work behind, so the driver's exit code must not run.
    crate::sys::isolate::exit_at_once()
}

pub fn find_device(library: &'static Library, [platform, device]: [usize; 2]) -> Outcome<(Api, Handle)> {
    let gone = || Stop::Unusable("the device is not listed".into());
    let api = library.api(platform).ok_or_else(gone)?;
    Ok((api, *Platform { api }.devices()?.get(device).ok_or_else(gone)?))
}

fn probe(library: &'static Library, id: &str, platform: usize, device: usize, channel: &Channel) -> Outcome<Message> {
    let (api, device) = find_device(library, [platform, device])?;
    let rig = Rig::new(api, device, channel)?;
    match checks::find(id).ok_or_else(|| Stop::Unusable(format!("no probe is named {id}")))?.test {
        Test::Obligation(test) => test(&rig).map(|()| Message::Judged(Verdict::Pass, None)),
        Test::Trait(test) => test(&rig).map(|answer| Message::Judged(Verdict::Info, Some(answer.into()))),
    }
}

struct Platform {
    api: Api,
}

impl Platform {
    fn devices(&self) -> Outcome<Vec<Handle>> {
        let mut count = 0;
        if raw!(self.clGetDeviceIDs(self.api.platform, CL_DEVICE_TYPE_ALL, 0, null_mut(), &mut count)) != CL_SUCCESS
            || count == 0
        {
            return Ok(Vec::new());
        }
        let mut devices = vec![null_mut(); count as usize];
        ok!(self.clGetDeviceIDs(self.api.platform, CL_DEVICE_TYPE_ALL, count, devices.as_mut_ptr(), null_mut()));
        Ok(devices)
    }
}

fn list(library: &'static Library) -> Outcome<Vec<Device>> {
    let mut found = Vec::new();
    for (platform_index, api) in (0..).map_while(|index| library.api(index)).enumerate() {
        let platform = Platform { api };
        for (device_index, device) in platform.devices()?.into_iter().enumerate() {
            found.push(Device {
                platform: query_text!(platform.clGetPlatformInfo(api.platform, CL_PLATFORM_NAME)),
                device: query_text!(platform.clGetDeviceInfo(device, CL_DEVICE_NAME)),
                version: query_text!(platform.clGetDeviceInfo(device, CL_DEVICE_VERSION)),
                driver_version: query_text!(platform.clGetDeviceInfo(device, CL_DRIVER_VERSION)),
                index: [platform_index, device_index],
            });
        }
    }
    Ok(found)
}

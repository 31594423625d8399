//! `clsan doctor`: the machine's loaders, drivers and layers, a proof that the layer loads, and the cure if not.

pub mod inspect;
mod trial;

use super::loaders::registry::{self, Registration};
use super::loaders::{self, GET_A_DRIVER, GET_A_LOADER, Loader, SONAME, Support};
use super::terminal::{print, quoted, shown};
use super::{cache, flags, status};
use crate::options::Options;
use crate::sys::supervise::Signals;
use std::path::Path;
use std::time::Duration;
use trial::{Setting, Trial, Trials};

#[derive(clap::Args)]
pub struct Arguments {
    /// How long each loader and driver may take to answer
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds, default_value = "20")]
    timeout: Duration,
}

struct Doctor {
    trials: Trials,
    cures: Vec<String>,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    print(format!("clsan {}\n  {}\n", env!("CARGO_PKG_VERSION"), shown(cache::LAYER.unpack()?)))?;
    let mut doctor =
        Doctor { trials: Trials { signals: Signals::hold(), limit: arguments.timeout }, cures: Vec::new() };
    let problems = Options::parse(&flags::in_environment()).1;
    doctor.cures.extend(problems.iter().map(|problem| format!("correct {}: {problem}", flags::VARIABLE)));

    let drivers = registry::drivers();
    let working_drivers = doctor.examine_libraries("Drivers", &drivers)?;
    doctor.examine_libraries("Registered layers", &registry::layers())?;
    let (verdict, works) = doctor.examine_loaders(working_drivers)?;

    print(format!("\n{verdict}\n"))?;
    doctor.cures.iter().try_for_each(|cure| print(format!("  cure: {cure}\n")))?;
    Ok(if works { 0 } else { status::INCOMPLETE })
}

fn heading(title: &str, is_empty: bool) -> Result<(), String> {
    print(format!("\n{title}\n{}", if is_empty { "  none\n" } else { "" }))
}

fn is_proof(trial: &Trial) -> bool {
    trial.layer_loaded && trial.platforms.as_ref().is_ok_and(|platforms| !platforms.is_empty())
}

impl Doctor {
    /// Returns how many of them load.
    fn examine_libraries(&mut self, title: &str, registrations: &[Registration]) -> Result<usize, String> {
        heading(title, registrations.is_empty())?;
        let mut working = 0;
        for Registration { library, source } in registrations {
            print(format!("  {} (from {})\n", shown(library), shown(source)))?;
            // An empty name would open the program itself.
            let opened = match library.as_os_str().is_empty() {
                true => Err("the file is empty".to_owned()),
                false => self.trials.run(library, Setting::Open)?.platforms,
            };
            match opened {
                Ok(_) => working += 1,
                Err(failure) => {
                    print(format!("    does not load: {failure}\n"))?;
                    self.cures.push(format!("reinstall {}, or take it out of {}", shown(library), shown(source)));
                }
            }
        }
        Ok(working)
    }

    /// The verdict, and whether `clsan run` can check a program.
    fn examine_loaders(&mut self, working_drivers: usize) -> Result<(&'static str, bool), String> {
        let installed = loaders::installed();
        heading("Loaders, in the order in which programs find them", installed.is_empty())?;
        let trials: Vec<_> = installed.iter().map(|loader| self.examine_loader(loader)).collect::<Result<_, _>>()?;
        if trials.first().is_some_and(is_proof) {
            return Ok(("The layer loads, with `clsan run` and with OPENCL_LAYERS alone.", true));
        }

        let Some(capable) = loaders::replacement(&installed) else {
            self.cures.push(GET_A_LOADER.to_owned());
            self.cures.extend((working_drivers == 0).then(|| GET_A_DRIVER.to_owned()));
            return Ok(("No program can be checked: no loader supports layers.", false));
        };
        let folder = quoted(capable.path.parent().unwrap_or(Path::new("/")));
        let put_first =
            format!("put a loader with layer support first: export LD_LIBRARY_PATH={folder}:$LD_LIBRARY_PATH");
        if installed[0].support == Support::NotALoader {
            self.cures.push(put_first);
            return Ok(("No program can be checked: the first library is not an ICD loader.", false));
        }
        let as_in_run = match installed[0].support {
            Support::NoLayers => &self.trials.run(SONAME.as_ref(), Setting::AsInRun)?,
            _ => &trials[0],
        };
        if is_proof(as_in_run) {
            self.cures.push(put_first);
            return Ok((
                "The layer loads with `clsan run`, which switches loaders, but not with OPENCL_LAYERS alone.",
                true,
            ));
        }
        self.explain_failure(capable, working_drivers).map(|verdict| (verdict, false))
    }

    fn examine_loader(&self, loader: &Loader) -> Result<Trial, String> {
        let support = match loader.support {
            Support::Layers if loader.reads_lay_files() => "reads OPENCL_LAYERS and .lay files",
            Support::Layers => "reads OPENCL_LAYERS, but ignores .lay files",
            Support::NoLayers => "ignores layers",
            Support::NotALoader => "is not an ICD loader",
        };
        print(format!("  {}\n    {support}\n", shown(&loader.path)))?;
        let trial = self.trials.run(&loader.path, Setting::WithLayer)?;
        print(if trial.layer_loaded { "    loaded the layer\n" } else { "    did not load the layer\n" })?;
        match &trial.platforms {
            Ok(platforms) if platforms.is_empty() => print("    finds no platform\n")?,
            Ok(platforms) => platforms.iter().try_for_each(|platform| print(format!("    platform: {platform}\n")))?,
            Err(failure) => print(format!("    fails: {failure}\n"))?,
        }
        Ok(trial)
    }

    /// A loader that supports layers gave no proof. Running it without the layer shows who is at fault.
    fn explain_failure(&mut self, loader: &Loader, working_drivers: usize) -> Result<&'static str, String> {
        let (verdict, cure) = match self.trials.run(&loader.path, Setting::Bare)?.platforms {
            Err(_) => (
                "No program can be checked: OpenCL fails without the layer too.",
                "point OCL_ICD_VENDORS at a folder with one .icd file at a time, and remove the driver that fails"
                    .into(),
            ),
            Ok(platforms) if platforms.is_empty() => (
                "No program can be checked: there is no OpenCL platform.",
                match working_drivers {
                    0 => GET_A_DRIVER.into(),
                    _ if registry::misses_listed_drivers(loader) => format!(
                        "this loader ignores {}; name each driver in an .icd file in {}",
                        registry::DRIVER_LIST_VARIABLE,
                        shown(registry::driver_folder())
                    ),
                    _ => format!("check that you may use the device; or {GET_A_DRIVER}"),
                },
            ),
            Ok(_) => (
                "No program can be checked: OpenCL works, but not with the layer.",
                match self.trials.run(&cache::LAYER.unpack()?, Setting::Open)?.platforms {
                    Err(failure) => {
                        format!("build clsan on this machine, or set XDG_CACHE_HOME to another folder: {failure}")
                    }
                    Ok(_) => {
                        "take other layers out of OPENCL_LAYERS; if that does not help, it is a bug in clsan".into()
                    }
                },
            ),
        };
        self.cures.push(cure);
        Ok(verdict)
    }
}

//! `clsan install` and `clsan uninstall`: a `.lay` file, with which a loader checks every program.

use super::cache::{self, LAYER};
use super::loaders::registry::{LAYER_FOLDER, LAYER_FOLDER_VARIABLE};
use super::loaders::{self, GET_A_LOADER, Support};
use super::terminal::{cannot, print, quoted, say, shown};
use crate::sys::supervise::files;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, fs};

const TEMPLATE: &str = include_str!("../../layer-manifest/clsan.lay.in");
const MANIFEST: &str = "clsan.lay";
const LIBRARY_FOLDER: &str = "clsan-layer";
const SYSTEM_LIBRARIES: &str = "/usr/local/lib";

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Arguments {
    /// A folder for OPENCL_LAYER_PATH to name
    folder: Option<PathBuf>,
    /// Every program of every user, through /etc/OpenCL/layers (under DESTDIR, if that is set)
    #[arg(long)]
    system: bool,
}

struct Place {
    manifests: PathBuf,
    libraries: PathBuf,
    /// The library as the manifest names it, which is without DESTDIR.
    registered: PathBuf,
}

impl Place {
    fn of(arguments: &Arguments) -> Result<Place, String> {
        let Some(folder) = &arguments.folder else {
            let staged = |path: &Path| {
                let mut root = env::var_os("DESTDIR").unwrap_or_default();
                root.push(path);
                PathBuf::from(root)
            };
            let libraries = Path::new(SYSTEM_LIBRARIES).join(LIBRARY_FOLDER);
            let registered = libraries.join(LAYER.name);
            return Ok(Place { manifests: staged(LAYER_FOLDER.as_ref()), libraries: staged(&libraries), registered });
        };
        let manifests = std::path::absolute(folder).map_err(cannot("resolve", folder))?;
        let libraries = manifests.join(LIBRARY_FOLDER);
        Ok(Place { manifests, registered: libraries.join(LAYER.name), libraries })
    }

    fn manifest(&self) -> PathBuf {
        self.manifests.join(MANIFEST)
    }

    fn library(&self) -> PathBuf {
        self.libraries.join(LAYER.name)
    }

    /// Refuses a manifest that `install` did not write.
    fn require_own_manifest(&self) -> Result<(), String> {
        let (path, ending) = (self.manifest(), format!("/{LIBRARY_FOLDER}/{}", LAYER.name));
        match fs::read(&path) {
            Ok(text) if text.trim_ascii_end().ends_with(ending.as_bytes()) => Ok(()),
            Ok(_) => Err(format!("{} was not written by `clsan install`, so nothing was changed", shown(path))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(cannot("read", path)(error)),
        }
    }
}

fn failure(verb: &str, path: &Path, arguments: &Arguments) -> impl Fn(io::Error) -> String {
    move |error| {
        let needs_root = arguments.system && error.kind() == ErrorKind::PermissionDenied;
        cannot(verb, path)(error) + if needs_root { "; --system needs root" } else { "" }
    }
}

pub fn install(arguments: Arguments) -> Result<u8, String> {
    let place = Place::of(&arguments)?;
    let (manifest, library, registered) =
        (place.manifest(), place.library(), place.registered.as_os_str().as_encoded_bytes());
    if registered.contains(&b'\n') {
        return Err(format!("a .lay file cannot name {}, which has a line break", shown(&place.registered)));
    }
    place.require_own_manifest()?;
    for folder in [&place.manifests, &place.libraries] {
        let create = || files::create_folders(folder);
        let created = if arguments.system { files::for_all_users(create) } else { create() };
        created.map_err(failure("create", folder, &arguments))?;
    }
    files::require_executable_mount(&place.libraries).map_err(cannot("load libraries from", &place.libraries))?;
    cache::write_atomically(&library, LAYER.bytes).map_err(failure("write", &library, &arguments))?;
    let text = TEMPLATE.split("@LIBRARY@").map(str::as_bytes).collect::<Vec<_>>().join(registered);
    cache::write_atomically(&manifest, &text).map_err(failure("write", &manifest, &arguments))?;

    print(format!("wrote {}\nwrote {}\n", shown(&library), shown(&manifest)))?;
    if !arguments.system {
        print(format!("to use it: export {LAYER_FOLDER_VARIABLE}={}\n", quoted(&place.manifests)))?;
    }
    warn_about_loader(&place.registered);
    Ok(0)
}

fn warn_about_loader(library: &Path) {
    match loaders::installed().first() {
        Some(loader) if loader.reads_lay_files() => {}
        Some(loader) if loader.support == Support::Layers => say(format_args!(
            "warning: this system's loader, {}, ignores .lay files, as ocl-icd does before 2.3.2; \
             for its programs use `clsan run`, or export OPENCL_LAYERS={}",
            shown(&loader.path),
            quoted(library)
        )),
        Some(loader) => say(format_args!(
            "warning: this system's loader, {}, ignores .lay files and all layers; `clsan doctor` names the cure",
            shown(&loader.path)
        )),
        None => say(format_args!("warning: this system has no ICD loader; {GET_A_LOADER}")),
    }
}

pub fn uninstall(arguments: Arguments) -> Result<u8, String> {
    let place = Place::of(&arguments)?;
    place.require_own_manifest()?;
    let mut removed = String::new();
    for file in [place.manifest(), place.library()] {
        match fs::remove_file(&file) {
            Ok(()) => removed += &format!("removed {}\n", shown(file)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(failure("remove", &file, &arguments)(error)),
        }
    }
    if removed.is_empty() {
        return print(format!("clsan is not installed in {}\n", shown(&place.manifests))).map(|()| 0);
    }
    // It stays if the user has put something into it.
    let _ = fs::remove_dir(&place.libraries);
    print(removed).map(|()| 0)
}

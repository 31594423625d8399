//! Keeps the files that list the options equal to the table. `CLSAN_UPDATE_DOCS=1 cargo test` rewrites them.

use crate::options::{DECLARATIONS, Declaration, Options};
use std::{env, fs, path::Path};

/// Everything from `marker` to the end of the file is generated.
fn check_generated(file: &str, marker: &str, entry: impl Fn(&Declaration) -> String) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let found = fs::read_to_string(&path).unwrap();
    let written = found.split_once(marker).unwrap_or_else(|| panic!("{file} lacks {marker:?}")).0;
    let expected = format!("{written}{marker}{}", DECLARATIONS.iter().map(entry).collect::<String>());
    if env::var_os("CLSAN_UPDATE_DOCS").is_some() {
        fs::write(path, &expected).unwrap();
    } else {
        assert_eq!(found, expected, "{file} is out of date; CLSAN_UPDATE_DOCS=1 cargo test rewrites it");
    }
    expected
}

#[test]
fn the_manual_lists_every_option() {
    check_generated("docs/options.md", "| Option | Value | Default | Meaning |\n|---|---|---|---|\n", |option| {
        let default = if option.default.is_empty() { String::new() } else { format!("`{}`", option.default) };
        let (shape, help) = (option.shape.replace('|', "\\|"), option.help.replace('*', "`*`"));
        format!("| `{}` | `{shape}` | {default} | {help} |\n", option.name)
    });
}

#[test]
fn the_annotated_file_sets_every_option_to_its_default() {
    let text = check_generated("layer-manifest/clsan.options", "# Every value below is the default.\n", |option| {
        format!("\n# {}.\n# {}\n{}\n", option.help, option.shape, Options::spell(option.name, option.default))
    });
    let settings: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(Options::parse(&settings.join("\n")), (Options::default(), vec![]));
}

//! `clsan doctor`.

use crate::*;

#[test]
fn a_healthy_machine_needs_no_cure() {
    let lab = Lab::new(Driver::Pocl);
    let report = expect(0, &mut clsan(&lab, &["doctor", "--timeout", "100"])).stdout;
    for part in ["vendors/driver.icd", "    loaded the layer", "platform: Portable Computing", "The layer loads, with"]
    {
        assert_has(&report, part);
    }
    assert!(!report.contains("cure"), "{report}");
}

#[test]
fn the_cure_for_a_loader_that_ignores_layers_works() {
    let lab = lab();
    let folder = layerless_loader(&lab);
    let report = expect(0, clsan(&lab, &["doctor", "--timeout", "100"]).env("LD_LIBRARY_PATH", &folder)).stdout;
    assert_has(&report, "ignores layers\n    did not load the layer");
    assert_has(&report, "not with OPENCL_LAYERS alone");
    let cure = report.split_once("first: ").unwrap().1;
    steps(&lab, &[]);
    let mut cured = lab.with_layer("sh", "");
    assert_has(
        &expect(0, cured.args(["-c", &format!("{cure}./steps leak")]).env("LD_LIBRARY_PATH", folder)).stderr,
        "[leak]",
    );
}

#[test]
fn a_driver_that_is_missing_crashes_or_hangs_is_named() {
    let lab = lab();
    for (driver, limit, symptom) in [
        (lab.path("libmissing.so"), "100", "No such file"),
        (library(&lab, "libcrashes.so", &["-DON_LOAD=abort()"]), "100", "it crashes (signal 6)"),
        (library(&lab, "libhangs.so", &["-DON_LOAD=pause()"]), "0.2", "it hangs"),
    ] {
        fs::write(lab.path("vendors/driver.icd"), driver.to_str().unwrap()).unwrap();
        let report = expect(24, &mut clsan(&lab, &["doctor", "--timeout", limit])).stdout;
        assert_has(&report, symptom);
        assert_has(&report, &format!("cure: reinstall {}", driver.display()));
    }
    fs::remove_file(lab.path("vendors/driver.icd")).unwrap();
    assert_has(&expect(24, &mut clsan(&lab, &["doctor"])).stdout, "cure: install your device's OpenCL driver");
}

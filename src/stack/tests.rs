//! Our stacks against the system unwinder's, on this test binary's own frames.

use super::symbols::Symbolizer;
use super::*;
use crate::sys::unwind;
use std::hint::black_box;

static CALL: &str = "clTest";

/// Captures, and checks the frames above this function against the system's.
#[inline(never)]
fn checked(call: Call) -> SiteId {
    let id = capture(call);
    let (anchor, process, mut expected) = (0u8, Process::get(), Vec::new());
    unwind::walk(black_box(&raw const anchor) as usize, |address| {
        // SAFETY: it is a return address of this thread.
        let found = address.checked_sub(1).and_then(|address| unsafe { process.images.at(address) });
        expected.extend(found.map(|(image, _)| (modules::id_of(&image).unwrap(), (address - image.bias()) as u64)));
        found.is_some()
    });
    expected.truncate(process.depth - 1);
    assert!(expected.len() > 2);
    assert_eq!(site(id).frames[1..], expected);
    id
}

/// Takes one of two calls at each level, so that all stacks of one depth share their start.
#[inline(never)]
fn descend(path: u32, levels: u32) -> SiteId {
    match (levels, path & 1) {
        (0, _) => black_box(checked(&CALL)),
        (_, 0) => black_box((descend(path >> 1, levels - 1), 0u8)).0,
        _ => black_box((descend(path >> 1, levels - 1), 1u64)).0,
    }
}

#[test]
fn stacks_that_share_a_start_keep_their_own_ids_even_when_the_memo_overflows() {
    const PATHS: usize = 1 << 12;
    let ids: Vec<_> = (0..2 * PATHS).map(|path| descend(path as u32, 24)).collect();
    assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), 2 * PATHS);
    let ids: Vec<_> = (0..3 * 64).map(|path| descend(path % 64, 6)).collect();
    assert_eq!((&ids[..64], &ids[..64]), (&ids[64..128], &ids[128..]));
}

/// The system's unwinder would give the same frames, a hundred times more slowly.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn our_own_unwinder_gets_through_ordinary_and_signed_frames() {
    crate::sys::cpu::call_with_anchor!(unsafe fn proven_frames(a: usize, b: usize) -> usize => walk_from);
    unsafe extern "C-unwind" fn walk_from(_: usize, _: usize, anchor: usize) -> usize {
        // SAFETY: the anchor is that of the running stack.
        let walk = unsafe { walk::Walker::default().walk(Process::get(), anchor) };
        if walk.proven { walk.frames.len() } else { 0 }
    }
    // SAFETY: it ignores its arguments.
    let depth = black_box(unsafe { proven_frames(0, 0) });
    assert!(depth > 2);

    #[cfg(target_arch = "aarch64")]
    {
        #[unsafe(naked)]
        extern "C" fn signed() -> usize {
            std::arch::naked_asm!(
                ".cfi_startproc; paciasp; .cfi_negate_ra_state",
                "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
                "bl {}; ldp x29, x30, [sp], #16; autiasp; ret; .cfi_endproc",
                sym proven_frames,
            )
        }
        assert_eq!(black_box(signed()), depth + 1);
    }
}

#[test]
fn the_call_is_part_of_the_site() {
    static OTHER: &str = "clOther";
    let [first, other, again] = [&CALL, &OTHER, &CALL].map(checked);
    assert_eq!((site(first).call.as_str(), site(other).call.as_str(), again), ("clTest", "clOther", first));
}

#[test]
fn deep_stacks_are_cut() {
    assert_eq!(site(descend(0, 500)).frames.len(), 64);
}

#[test]
fn threads_agree_on_ids() {
    let threads: Vec<_> = (0..8).map(|_| std::thread::spawn(|| [0, 1, 2, 3].map(|path| descend(path, 2)))).collect();
    let ids: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    assert!(ids.iter().all(|each| *each == ids[0]), "{ids:?}");
}

#[test]
fn a_capture_under_the_lock_gives_no_site_instead_of_hanging() {
    assert_eq!(shared::with(|_| capture(&CALL)), Some(SiteId::NONE));
    checked(&CALL);
}

#[test]
fn the_child_of_a_busy_parent_goes_on_capturing() {
    let before = checked(&CALL);
    let done = std::sync::atomic::AtomicBool::new(false);
    let statuses: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(std::sync::atomic::Ordering::Relaxed) {
                black_box(site(before));
            }
        });
        // SAFETY: the child leaves by `_exit`, or by the alarm if it hangs.
        let fork = |_| unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(60);
                let is_right = capture(&CALL) > before && site(before).call == "clTest";
                libc::_exit((!is_right).into());
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        let statuses = (0..20).map(fork).collect();
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 20]);
}

#[test]
fn a_site_leads_to_its_line_unless_the_file_is_gone_or_rebuilt() {
    let (id, line) = (black_box(checked(&CALL)), line!());
    let (module, address) = site(id).frames[1];
    let module = super::module(module);
    let mut symbolizer: Box<Symbolizer> = std::thread::spawn(Box::default).join().unwrap();
    let site = Site { frames: vec![(1, address)], ..site(id) };
    let mut frames = |module: &Module| symbolizer.stack(&site, &[(1, module.clone())].into_iter().collect());
    let frame = frames(&module).pop().unwrap();
    assert_eq!(frame.file.as_deref(), Some(concat!(env!("CARGO_MANIFEST_DIR"), "/src/stack/tests.rs")));
    assert_eq!(frame.line, Some(line));
    assert!(frame.function.unwrap().ends_with("a_site_leads_to_its_line_unless_the_file_is_gone_or_rebuilt"));

    let bare = [symbols::Frame { module: frame.module.clone(), offset: address - 1, ..Default::default() }];
    let rebuilt = Module { build_id: Some("00".into()), ..module.clone() };
    let gone = Module { path: format!("/no/such/folder/{}", frame.module), ..module };
    assert_eq!(frames(&rebuilt), bare);
    assert_eq!(frames(&gone), bare);
}

//! Turns the rows of a table into C functions.

use super::failure::{self, ErrorCode};
use super::types::Role;
use crate::graph::Class;
use crate::rules::Kind;
use crate::rules::live::CallName;
use crate::trace::Signature;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// How many different functions one entry point can stand in for: one for each loader in the process, or
/// for an extension function one for each driver.
pub const TARGETS: usize = 8;
pub const MOST_PARAMETERS: usize = 16;

/// A parameter's position, or `ABSENT`.
pub type Position = u8;
pub const ABSENT: Position = u8::MAX;

pub struct Entry {
    pub signature: Signature,
    pub call_name: CallName,
    pub roles: &'static [Role],
    pub result: Role,
    /// A bit for each parameter that is a handle or a list of them.
    handles: u32,
    /// At most one parameter belongs to a context, so none can be of the wrong one.
    pub has_one_context: bool,
    /// A parameter is a list of handles, other than a wait list.
    pub has_object_list: bool,
    /// How many parameters come before those that only take results.
    pub inputs: usize,
    pub event: Position,
    pub error: Position,
    pub blocking: Position,
    /// How the option `inject` fails it.
    pub failure: Option<&'static ErrorCode>,
    /// Calls a target with the arguments as words.
    call: unsafe fn(usize, &[u64]) -> u64,
    targets: &'static [AtomicUsize; TARGETS],
    /// The C function that stands in for the nth target.
    wrapper: fn(usize) -> usize,
}

macro_rules! position {
    ($roles:ident, $pattern:pat) => {{
        let mut at = 0;
        while at < $roles.len() && !matches!($roles[at], $pattern) {
            at += 1;
        }
        if at < $roles.len() { at as Position } else { ABSENT }
    }};
}

impl Entry {
    pub const fn new(
        mut signature: Signature,
        roles: &'static [Role],
        result: Role,
        call: unsafe fn(usize, &[u64]) -> u64,
        targets: &'static [AtomicUsize; TARGETS],
        wrapper: fn(usize) -> usize,
    ) -> Entry {
        assert!(roles.len() <= MOST_PARAMETERS);
        let (mut handles, mut contexts, mut inputs, mut at) = (0, 0, 0, roles.len());
        while at > 0 {
            at -= 1;
            if let Role::Handle(class) | Role::Handles(class) = roles[at] {
                signature.subject = class.usual_kind();
            }
            contexts += match roles[at] {
                Role::Handle(Class::Platform | Class::Device) => 0,
                Role::Handle(_) => 1,
                Role::Handles(_) | Role::WaitList => 2,
                _ => 0,
            };
            if inputs == 0 && !matches!(roles[at], Role::EventOut | Role::ErrorOut | Role::Answer) {
                inputs = at + 1;
            }
            handles |= (matches!(roles[at], Role::Handle(_) | Role::Handles(_) | Role::WaitList) as u32) << at;
        }
        if let Role::Handle(class) = result {
            signature.subject = class.usual_kind();
        }
        Entry {
            call_name: CallName::new(signature.name),
            failure: failure::of_call(signature.name),
            signature,
            roles,
            result,
            handles,
            has_one_context: contexts <= 1,
            has_object_list: position!(roles, Role::Handles(_)) != ABSENT,
            inputs,
            event: position!(roles, Role::EventOut),
            error: position!(roles, Role::ErrorOut),
            blocking: position!(roles, Role::Blocking),
            call,
            targets,
            wrapper,
        }
    }

    pub const fn signature(index: u16, name: &'static str, parameters: &'static [&'static str]) -> Signature {
        Signature { index, name, parameters, subject: Kind::Platform }
    }

    /// The class of the first parameter.
    #[inline]
    pub fn class(&self) -> Class {
        if let Some(&Role::Handle(class)) = self.roles.first() { class } else { Class::Platform }
    }

    /// Of the parameters that are handles or lists of them.
    #[inline]
    pub fn handle_positions(&self) -> impl Iterator<Item = usize> {
        let mut rest = self.handles;
        std::iter::from_fn(move || {
            let at = NonZeroU32::new(rest)?.trailing_zeros();
            rest &= rest - 1;
            Some(at as usize)
        })
    }

    /// Every call of a known function reaches the driver here.
    ///
    /// # Safety
    /// `target` is a function of this row's type, and `words` are arguments that it may be given.
    #[inline]
    pub unsafe fn forward(&self, target: usize, words: &[u64]) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (self.call)(target, words) }
    }

    /// The function of the first loader, or 0.
    pub fn first_target(&self) -> usize {
        self.targets[0].load(Acquire)
    }

    /// A C function that checks a call and passes it on to `target`, unless all are taken.
    pub fn wrap(&self, target: usize) -> Option<usize> {
        let serves = |slot: &AtomicUsize| {
            slot.compare_exchange(0, target, AcqRel, Acquire).err().is_none_or(|taken| taken == target)
        };
        self.targets.iter().position(serves).map(self.wrapper)
    }
}

/// A row is `name(parameters) [tail] -> Result => handler(arguments);`. The result is `Status` unless given,
/// and the tail stands for the parameters that a family of calls ends with. A row with `#[hot]` gets its own copy
/// of the handler's machine code, in which the parameters' roles are constants.
macro_rules! entry_points {
    (first index $first:literal;
     $($(#[$hot:ident])? $name:ident($($parameter:ident: $type:ident),*) $([$tail:ident])? $(-> $result:ident)? => $handler:ident $arguments:tt;)*) => {
        #[allow(non_camel_case_types)]
        enum Row { $($name),* }

        pub static ENTRIES: &[&$crate::api::entry::Entry] = &[$(&$name::ENTRY),*];

        /// Of each row's result and parameters.
        #[cfg(test)]
        #[allow(dead_code)]
        pub const SIZES: &[&[usize]] = &[$($name::SIZES),*];

        $($crate::api::entry::entry_point! {
            [$($tail)?] [$($result)? Status] $first, $name($($parameter: $type,)*) $handler $arguments $($hot)?
        })*
    };
}

macro_rules! entry_point {
    ([info] $result:tt $first:literal, $name:ident($($row:tt)*) $($rest:tt)*) => {
        $crate::api::entry::entry_point! { [] $result $first,
            $name($($row)* param_name: Enum, param_value_size: Size, param_value: Answer, param_value_size_ret: Answer,)
            $($rest)*
        }
    };
    ([error] $result:tt $first:literal, $name:ident($($row:tt)*) $($rest:tt)*) => {
        $crate::api::entry::entry_point! { [] $result $first, $name($($row)* errcode_ret: ErrorOut,) $($rest)* }
    };
    ([events] $result:tt $first:literal, $name:ident($($row:tt)*) $($rest:tt)*) => {
        $crate::api::entry::entry_point! { [] $result $first,
            $name($($row)* num_events_in_wait_list: Uint, event_wait_list: WaitList, event: EventOut,) $($rest)*
        }
    };
    ([events_and_error] $result:tt $first:literal, $name:ident($($row:tt)*) $($rest:tt)*) => {
        $crate::api::entry::entry_point! { [error] $result $first,
            $name($($row)* num_events_in_wait_list: Uint, event_wait_list: WaitList, event: EventOut,) $($rest)*
        }
    };
    ([sync_points] $result:tt $first:literal, $name:ident($($row:tt)*) $($rest:tt)*) => {
        $crate::api::entry::entry_point! { [] $result $first,
            $name($($row)* num_sync_points_in_wait_list: Uint, sync_point_wait_list: Address, sync_point: Address,
                  mutable_handle: SizeOut,)
            $($rest)*
        }
    };
    ([] [$result:ident $($unused:ident)?] $first:literal, $name:ident($($parameter:ident: $type:ident,)*)
     $handler:ident($($argument:expr),*) $($hot:ident)?) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub mod $name {
            use super::*;
            use $crate::api::call;
            use $crate::api::entry::{Entry, TARGETS, changes_nothing, run};
            use std::sync::atomic::{AtomicUsize, Ordering};

            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;

            #[cfg(test)]
            pub const SIZES: &[usize] = &[size_of::<$result>(), $(size_of::<$type>()),*];

            static TARGET: [AtomicUsize; TARGETS] = [const { AtomicUsize::new(0) }; TARGETS];

            pub static ENTRY: Entry = Entry::new(
                Entry::signature($first + Row::$name as u16, stringify!($name), &[$(stringify!($parameter)),*]),
                &[$($type),*],
                $result,
                call_target,
                &TARGET,
                |nth| {
                    let all: [Function; TARGETS] = [
                        wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>,
                        wrapper::<4>, wrapper::<5>, wrapper::<6>, wrapper::<7>,
                    ];
                    all[nth] as usize
                },
            );

            /// # Safety
            /// As for `Entry::forward`.
            #[inline]
            unsafe fn call_target(target: usize, words: &[u64]) -> u64 {
                let &[$($parameter),*] = words else { return 0 };
                // SAFETY: the caller's promise.
                unsafe { std::mem::transmute::<usize, Function>(target)($(Word::from_word($parameter)),*).word() }
            }

            unsafe extern "C-unwind" fn wrapper<const NTH: usize>($($parameter: $type),*) -> $result {
                let target = TARGET[NTH].load(Ordering::Acquire);
                let is_inert = changes_nothing!($handler, $($parameter)*);
                // SAFETY: the application's call, to the function that it would have reached without us.
                unsafe { if is_inert { passing($($parameter,)* target) } else { checked($($parameter,)* target) } }
            }

            #[inline(never)]
            unsafe fn passing($($parameter: $type,)* target: usize) -> $result {
                // SAFETY: as in `wrapper`. No result is a `Ptr`.
                unsafe {
                    match call::pass(&ENTRY, target, &[$($parameter.word()),*]) {
                        Some(result) => Word::from_word(result),
                        None => checked($($parameter,)* target),
                    }
                }
            }

            #[inline(never)]
            unsafe fn checked($($parameter: $type,)* target: usize) -> $result {
                let words = [$($parameter.word()),*];
                // SAFETY: as in `passing`. A row gives each array the length that the specification says it has.
                unsafe { Word::from_word(run!($($hot)? (target, &words) |call| _ = call.$handler($($argument),*))) }
            }
        }
    };
}

/// Whether a call with this handler and these arguments leaves the graph as it is.
macro_rules! changes_nothing {
    (plain, $($parameter:ident)*) => {
        true
    };
    (query, $($parameter:ident)*) => {{
        let words = [$($parameter.word()),*];
        $crate::api::handlers::query::is_inert(words[words.len() - 4] as u32)
    }};
    (set_argument, $kernel:ident $index:ident $size:ident $value:ident) => {
        $crate::api::handlers::bind::is_inert($size, $value.address())
    };
    ($other:ident, $($parameter:ident)*) => {
        false
    };
}

macro_rules! run {
    (hot ($target:expr, $words:expr) $handler:expr) => {{
        struct Own;
        impl call::Row for Own {
            #[inline]
            fn entry(_: &call::CallState) -> &'static Entry {
                &ENTRY
            }
        }
        call::run::<Own>(&ENTRY, $target, $words, $handler)
    }};
    (($target:expr, $words:expr) $handler:expr) => {
        call::run_any(&ENTRY, $target, $words, &$handler)
    };
}

pub(super) use {changes_nothing, entry_point, entry_points, run};

//! The names of OpenCL's constants.

use super::constants::{self, Table};
use std::fmt;

/// A family of constants. The first group are bit fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vocabulary {
    DeviceType,
    MemFlags,
    MapFlags,
    MigrationFlags,
    QueueProperties,
    Bool,
    /// The `param_name` of any query, and every other enumerant from the same range: addressing and filter
    /// modes, image types, `CL_BUFFER_CREATE_TYPE_REGION`.
    Enumerant,
    /// `CL_COMPLETE` to `CL_QUEUED`, or a sign-extended error code.
    ExecutionStatus,
    /// `CL_SUCCESS` or a sign-extended error code.
    Status,
}

/// A constant that prints by name, or as a number if it has none.
pub struct Constant(pub Vocabulary, pub u64);

fn name_in(table: Table, value: u64) -> Option<&'static str> {
    table.iter().find(|&&(known, _)| known as u64 == value).map(|&(_, name)| name)
}

fn write_bits(f: &mut fmt::Formatter, table: Table, mut bits: u64) -> fmt::Result {
    if bits == 0 {
        return f.write_str("0");
    }
    if let Some(name) = name_in(table, bits) {
        return f.write_str(name);
    }
    let mut separator = "";
    for &(bit, name) in table {
        if bit.count_ones() == 1 && bits & bit as u64 != 0 {
            write!(f, "{separator}{name}")?;
            (bits, separator) = (bits & !(bit as u64), "|");
        }
    }
    if bits == 0 { Ok(()) } else { write!(f, "{separator}{bits:#x}") }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Constant(vocabulary, value) = *self;
        let name = match vocabulary {
            Vocabulary::DeviceType => return write_bits(f, constants::DEVICE_TYPES, value),
            Vocabulary::MemFlags => return write_bits(f, constants::MEM_FLAGS, value),
            Vocabulary::MapFlags => return write_bits(f, constants::MAP_FLAGS, value),
            Vocabulary::MigrationFlags => return write_bits(f, constants::MIGRATION_FLAGS, value),
            Vocabulary::QueueProperties => return write_bits(f, constants::QUEUE_PROPERTIES, value),
            Vocabulary::Bool => name_in(constants::BOOLS, value),
            Vocabulary::Enumerant => name_in(constants::ENUMERANTS, value),
            Vocabulary::ExecutionStatus if value as i64 >= 0 => name_in(constants::EXECUTION_STATES, value),
            Vocabulary::ExecutionStatus | Vocabulary::Status => name_in(constants::ERRORS, value),
        };
        match name {
            Some(name) => f.write_str(name),
            None if vocabulary == Vocabulary::Enumerant => write!(f, "{value:#x}"),
            None => write!(f, "{}", value as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Constant, Vocabulary::*};

    #[test]
    fn constants_print_by_name_and_unknown_ones_as_numbers() {
        for (vocabulary, value, expected) in [
            (MemFlags, 0, "0"),
            (MemFlags, 0x21, "CL_MEM_READ_WRITE|CL_MEM_COPY_HOST_PTR"),
            (MemFlags, 4 | 1 << 50, "CL_MEM_READ_ONLY|0x4000000000000"),
            (DeviceType, 0xffff_ffff, "CL_DEVICE_TYPE_ALL"),
            (DeviceType, 6, "CL_DEVICE_TYPE_CPU|CL_DEVICE_TYPE_GPU"),
            (Enumerant, 0x1000, "CL_DEVICE_TYPE"),
            (Enumerant, 0x1102, "CL_MEM_SIZE"),
            (Enumerant, 0x1220, "CL_BUFFER_CREATE_TYPE_REGION"),
            (Enumerant, 0xbeef, "0xbeef"),
            (ExecutionStatus, 0, "CL_COMPLETE"),
            (ExecutionStatus, -5, "CL_OUT_OF_RESOURCES"),
            (Status, 0, "CL_SUCCESS"),
            (Status, -1138, "CL_INVALID_COMMAND_BUFFER_KHR"),
            (Status, -9999, "-9999"),
        ] {
            let value: i64 = value;
            assert_eq!(Constant(vocabulary, value as u64).to_string(), expected);
        }
    }
}

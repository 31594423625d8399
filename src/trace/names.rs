//! The names of OpenCL's constants.

/// A family of constants. The first group are bit fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

//! Buffers, sub-buffers and pipes, and what all memory objects share.

use crate::driver::parent;
use crate::image::Shape;
use crate::platform::MAX_ALLOCATION;
use crate::prelude::*;
use crate::storage::ALIGNMENT;

pub struct Memory {
    pub kind: cl_mem_object_type,
    pub flags: cl_mem_flags,
    pub span: Span,
    /// What it counts towards `memory-limit`.
    pub charged: usize,
    pub parent: Handle,
    pub shape: Option<Shape>,
    /// The address of each open mapping.
    pub mappings: Vec<usize>,
    /// The type and name of the OpenGL object.
    pub gl: Option<(cl_uint, cl_uint)>,
    offset: usize,
    packet_size: cl_uint,
}

impl Memory {
    pub fn new(kind: cl_mem_object_type, flags: cl_mem_flags, span: Span) -> Memory {
        let flags = if flags == 0 { CL_MEM_READ_WRITE } else { flags };
        Memory {
            kind,
            flags,
            span,
            charged: 0,
            parent: 0,
            shape: None,
            mappings: Vec::new(),
            gl: None,
            offset: 0,
            packet_size: 0,
        }
    }
}

impl Driver {
    pub fn add_memory(
        &mut self,
        context: Handle,
        kind: cl_mem_object_type,
        flags: cl_mem_flags,
        size: usize,
        host: Pointer,
    ) -> Outcome<Handle> {
        self.context(context)?;
        let access = flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY);
        let (uses, copies) = (flags & CL_MEM_USE_HOST_PTR != 0, flags & CL_MEM_COPY_HOST_PTR != 0);
        require(
            access.count_ones() <= 1 && !(uses && flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) != 0),
            CL_INVALID_VALUE,
        )?;
        require((1..=MAX_ALLOCATION).contains(&size), CL_INVALID_BUFFER_SIZE)?;
        require(host.is_null() != (uses || copies), CL_INVALID_HOST_PTR)?;
        let borrows = uses || copies && on(Switch::BorrowsHostData);
        let span = if borrows { self.span_at(host, size)? } else { Span::zeroed(size)? };
        if copies {
            span.write(&host.span(size)?.read());
        }
        self.charge(size)?;
        if on(Switch::DestroysEarlyAtExit) {
            crate::exit::destroy_leftovers_at_exit();
        }
        Ok(self.add(Body::Memory(Memory { charged: size, ..Memory::new(kind, flags, span) }), context, &[]))
    }

    pub fn add_buffer(&mut self, context: Handle, flags: cl_mem_flags, size: usize, host: Pointer) -> Outcome<Handle> {
        self.add_memory(context, CL_MEM_OBJECT_BUFFER, flags, size, host)
    }

    pub fn buffer(&mut self, handle: Handle) -> Outcome<&mut Memory> {
        self.memory(handle)
            .and_then(|memory| require(memory.kind == CL_MEM_OBJECT_BUFFER, CL_INVALID_MEM_OBJECT).map(|()| memory))
    }

    /// Adds a reference to a buffer of this context that the application owns.
    fn duplicate_buffer(&mut self, context: Handle) -> Option<Handle> {
        let mut owned =
            self.objects.iter_mut().filter(|(_, object)| object.context == context && object.references > 0);
        let (&handle, object) = owned
            .find(|(_, object)| matches!(&object.body, Body::Memory(memory) if memory.kind == CL_MEM_OBJECT_BUFFER))?;
        object.references += 1;
        Some(handle)
    }
}

pub extern "C" fn create_buffer(
    context: Handle,
    flags: cl_mem_flags,
    size: usize,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    let mut despite_error = 0;
    let buffer = create(error, |driver| {
        if on(Switch::DuplicateHandle)
            && let Some(earlier) = driver.duplicate_buffer(context)
        {
            return Ok(earlier);
        }
        driver.add_buffer(context, flags, size, host).inspect_err(|_| {
            if on(Switch::HandleWithError) {
                despite_error = driver.add_buffer(context, 0, 1, Pointer::NULL).unwrap_or(0);
            }
        })
    });
    buffer.max(despite_error)
}

pub extern "C" fn create_buffer_with_properties(
    context: Handle,
    _properties: usize,
    flags: cl_mem_flags,
    size: usize,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    create_buffer(context, flags, size, host, error)
}

pub extern "C" fn create_sub_buffer(
    parent: Handle,
    flags: cl_mem_flags,
    how: cl_uint,
    region: Option<&[usize; 2]>,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        let context = driver.context_of(parent, Kind::Memory)?;
        let whole = driver.buffer(parent)?;
        require(whole.parent == 0, CL_INVALID_MEM_OBJECT)?;
        let &[offset, size] = region.filter(|_| how == CL_BUFFER_CREATE_TYPE_REGION).ok_or(CL_INVALID_VALUE)?;
        require(size > 0, CL_INVALID_BUFFER_SIZE)?;
        let span = whole.span.part(offset, size)?;
        require(offset.is_multiple_of(ALIGNMENT), CL_MISALIGNED_SUB_BUFFER_OFFSET)?;
        let flags = if flags == 0 { whole.flags } else { flags | whole.flags & CL_MEM_USE_HOST_PTR };
        let memory = Memory { parent, offset, ..Memory::new(CL_MEM_OBJECT_BUFFER, flags, span) };
        Ok(driver.add(Body::Memory(memory), context, &[parent]))
    })
}

pub extern "C" fn create_pipe(
    context: Handle,
    flags: cl_mem_flags,
    packet_size: cl_uint,
    packets: cl_uint,
    _properties: usize,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        driver.context(context)?;
        require(packet_size > 0 && packets > 0, CL_INVALID_PIPE_SIZE)?;
        let pipe = driver.add_memory(
            context,
            CL_MEM_OBJECT_PIPE,
            flags,
            packet_size as usize * packets as usize,
            Pointer::NULL,
        )?;
        driver.memory(pipe)?.packet_size = packet_size;
        Ok(pipe)
    })
}

pub extern "C" fn pipe_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let pipe = driver.memory(handle)?;
        require(pipe.kind == CL_MEM_OBJECT_PIPE, CL_INVALID_MEM_OBJECT)?;
        Ok(match name {
            CL_PIPE_PACKET_SIZE => pipe.packet_size.into(),
            CL_PIPE_MAX_PACKETS => (pipe.span.size() as cl_uint / pipe.packet_size).into(),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let context = driver.context_of(handle, Kind::Memory)?;
        let memory = driver.memory(handle)?;
        let host = if memory.flags & CL_MEM_USE_HOST_PTR != 0 { memory.span.address() } else { 0 };
        Ok(match name {
            CL_MEM_TYPE => memory.kind.into(),
            CL_MEM_FLAGS => memory.flags.into(),
            CL_MEM_SIZE => memory.span.size().into(),
            CL_MEM_HOST_PTR => host.into(),
            CL_MEM_MAP_COUNT => (memory.mappings.len() as cl_uint).into(),
            CL_MEM_CONTEXT => parent(handle, context),
            CL_MEM_ASSOCIATED_MEMOBJECT => parent(handle, memory.parent),
            CL_MEM_DEVICE_ADDRESS_EXT => memory.span.address().into(),
            CL_MEM_OFFSET => memory.offset.into(),
            CL_MEM_PROPERTIES => Answer(Vec::new()),
            CL_MEM_USES_SVM_POINTER => driver.allocation_at(host).is_some().into(),
            CL_MEM_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

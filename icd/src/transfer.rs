//! Commands on buffers: reads, writes, copies, fills, maps and migrations.

use crate::prelude::*;
use crate::storage::Window;

pub type Triple<'a> = Option<&'a [usize; 3]>;

pub fn triple(given: Triple) -> Outcome<[usize; 3]> {
    given.copied().ok_or(CL_INVALID_VALUE)
}

pub fn copy(kind: cl_command_type, uses: &[Handle], from: Window, to: Window) -> Command {
    Command::new(kind, uses).doing(move |_| to.copy_from(&from))
}

/// A copy to the host if `reads`, else from it.
pub fn exchange(kind: cl_command_type, reads: bool, memory: Handle, device: Window, host: Window) -> Command {
    if reads { copy(kind, &[memory], device, host) } else { copy(kind, &[memory], host, device) }
}

pub fn fill(
    kind: cl_command_type,
    uses: &[Handle],
    to: Span,
    pattern: Pointer,
    pattern_size: usize,
) -> Outcome<Command> {
    require(
        pattern_size.is_power_of_two() && pattern_size <= 128 && to.size().is_multiple_of(pattern_size),
        CL_INVALID_VALUE,
    )?;
    let pattern = pattern.span(pattern_size)?.read();
    Ok(Command::new(kind, uses).doing(move |_| to.fill(&pattern)))
}

pub fn host_window(host: Pointer, origin: [usize; 3], region: [usize; 3], pitches: [usize; 2]) -> Outcome<Window> {
    Window::new(origin, region, pitches, |offset, size| host.span(offset.saturating_add(size))?.part(offset, size))
}

/// Enqueues a map of the address that `locate` finds.
pub fn map(
    kind: cl_command_type,
    queue: Handle,
    memory: Handle,
    blocking: cl_bool,
    order: Order,
    locate: impl FnOnce(&mut Driver) -> Outcome<usize>,
) -> (usize, cl_int) {
    let mut address = 0;
    let status = enqueue(queue, blocking, order, |driver| {
        address = locate(driver)?;
        driver.same_context(queue, memory)?;
        driver.memory(memory)?.mappings.push(address);
        Ok(Command::new(kind, &[memory]))
    });
    (if status == CL_SUCCESS { address } else { 0 }, status)
}

impl Driver {
    fn same_context(&mut self, queue: Handle, memory: Handle) -> Outcome {
        require(self.context_of(queue, Kind::Queue)? == self.context_of(memory, Kind::Memory)?, CL_INVALID_CONTEXT)
    }

    fn buffer_line(&mut self, buffer: Handle, offset: usize, size: usize) -> Outcome<Window> {
        Ok(Window::line(self.buffer(buffer)?.span.part(offset, size)?))
    }

    pub fn buffer_window(
        &mut self,
        buffer: Handle,
        origin: Triple,
        region: Triple,
        pitches: [usize; 2],
    ) -> Outcome<Window> {
        let span = &self.buffer(buffer)?.span;
        Window::new(triple(origin)?, triple(region)?, pitches, |offset, size| span.part(offset, size))
    }

    pub fn buffer_copy(
        &mut self,
        from: Handle,
        to: Handle,
        from_offset: usize,
        to_offset: usize,
        size: usize,
    ) -> Outcome<Command> {
        Ok(copy(
            CL_COMMAND_COPY_BUFFER,
            &[from, to],
            self.buffer_line(from, from_offset, size)?,
            self.buffer_line(to, to_offset, size)?,
        ))
    }

    pub fn buffer_fill(
        &mut self,
        buffer: Handle,
        pattern: Pointer,
        pattern_size: usize,
        offset: usize,
        size: usize,
    ) -> Outcome<Command> {
        fill(CL_COMMAND_FILL_BUFFER, &[buffer], self.buffer(buffer)?.span.part(offset, size)?, pattern, pattern_size)
    }
}

pub extern "C" fn read_or_write<const KIND: cl_command_type>(
    queue: Handle,
    buffer: Handle,
    blocking: cl_bool,
    offset: usize,
    size: usize,
    host: Pointer,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, blocking, Order(waits, list, event), |driver| {
        if buffer == 0 && on(Switch::AcceptsNull) {
            return Ok(Command::new(KIND, &[]));
        }
        let device = driver.buffer_line(buffer, offset, size)?;
        Ok(exchange(KIND, KIND == CL_COMMAND_READ_BUFFER, buffer, device, Window::line(driver.span_at(host, size)?)))
    })
}

pub extern "C" fn read_or_write_rect<const KIND: cl_command_type>(
    queue: Handle,
    buffer: Handle,
    blocking: cl_bool,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host_row: usize,
    host_slice: usize,
    host: Pointer,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, blocking, Order(waits, list, event), |driver| {
        let device = driver.buffer_window(buffer, origin, region, [row, slice])?;
        let host = host_window(host, triple(host_origin)?, triple(region)?, [host_row, host_slice])?;
        Ok(exchange(KIND, KIND == CL_COMMAND_READ_BUFFER_RECT, buffer, device, host))
    })
}

pub extern "C" fn copy_buffer(
    queue: Handle,
    from: Handle,
    to: Handle,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.buffer_copy(from, to, from_offset, to_offset, size)
    })
}

pub extern "C" fn copy_rect(
    queue: Handle,
    from: Handle,
    to: Handle,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
    from_row: usize,
    from_slice: usize,
    to_row: usize,
    to_slice: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        let source = driver.buffer_window(from, from_origin, region, [from_row, from_slice])?;
        let target = driver.buffer_window(to, to_origin, region, [to_row, to_slice])?;
        Ok(copy(CL_COMMAND_COPY_BUFFER_RECT, &[from, to], source, target))
    })
}

pub extern "C" fn fill_buffer(
    queue: Handle,
    buffer: Handle,
    pattern: Pointer,
    pattern_size: usize,
    offset: usize,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.buffer_fill(buffer, pattern, pattern_size, offset, size)
    })
}

pub extern "C" fn map_buffer(
    queue: Handle,
    buffer: Handle,
    blocking: cl_bool,
    _flags: cl_map_flags,
    offset: usize,
    size: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
    error: Out<cl_int>,
) -> usize {
    let locate = |driver: &mut Driver| Ok(driver.buffer_line(buffer, offset, size)?.address());
    let (address, status) = map(CL_COMMAND_MAP_BUFFER, queue, buffer, blocking, Order(waits, list, event), locate);
    set(error, status);
    address
}

pub extern "C" fn unmap(
    queue: Handle,
    memory: Handle,
    address: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.same_context(queue, memory)?;
        let mappings = &mut driver.memory(memory)?.mappings;
        mappings.swap_remove(mappings.iter().position(|&mapped| mapped == address).ok_or(CL_INVALID_VALUE)?);
        Ok(Command::new(CL_COMMAND_UNMAP_MEM_OBJECT, &[memory]))
    })
}

pub extern "C" fn migrate(
    queue: Handle,
    count: cl_uint,
    objects: List<Handle>,
    _flags: cl_bitfield,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    touch::<CL_COMMAND_MIGRATE_MEM_OBJECTS>(queue, count, objects, waits, list, event)
}

/// A command that uses memory objects and leaves them as they are, as acquiring and releasing shared ones does.
pub extern "C" fn touch<const KIND: cl_command_type>(
    queue: Handle,
    count: cl_uint,
    objects: List<Handle>,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        require((count == 0) == objects.is_null(), CL_INVALID_VALUE)?;
        let objects = objects.take(count);
        objects.iter().try_for_each(|&object| driver.memory(object).map(drop))?;
        Ok(Command::new(KIND, &objects))
    })
}

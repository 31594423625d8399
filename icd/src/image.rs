//! Images, their commands, and samplers.

use crate::driver::parent;
use crate::ffi::property;
use crate::memory::Memory;
use crate::prelude::*;
use crate::storage::Window;
use crate::transfer::{Triple, copy, exchange, host_window, map, triple};

/// The channel order and the channel type.
pub type Format = [cl_uint; 2];

const ORDERS: [(cl_uint, usize); 4] = [(CL_R, 1), (CL_RG, 2), (CL_RGBA, 4), (CL_BGRA, 4)];
const TYPES: [(cl_uint, usize); 5] =
    [(CL_UNORM_INT8, 1), (CL_UNSIGNED_INT8, 1), (CL_SIGNED_INT32, 4), (CL_UNSIGNED_INT32, 4), (CL_FLOAT, 4)];

#[derive(Clone, Copy)]
pub struct Shape {
    format: Format,
    pixel: usize,
    /// In pixels. An array's layers are its last dimension.
    extent: [usize; 3],
    pitches: [usize; 2],
}

pub struct Sampler {
    normalized: cl_bool,
    addressing: cl_uint,
    filter: cl_uint,
}

pub fn description(
    image_type: cl_uint,
    [image_width, image_height, image_depth]: [usize; 3],
    [image_row_pitch, image_slice_pitch]: [usize; 2],
) -> cl_image_desc {
    cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: 0,
        image_row_pitch,
        image_slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: std::ptr::null_mut(),
    }
}

impl Shape {
    fn new(format: Format, wanted: &cl_image_desc) -> Outcome<Shape> {
        let look_up = |table: &[(cl_uint, usize)], key| {
            table.iter().find(|row| row.0 == key).map(|row| row.1).ok_or(CL_IMAGE_FORMAT_NOT_SUPPORTED)
        };
        let pixel = look_up(&ORDERS, format[0])? * look_up(&TYPES, format[1])?;
        let extent = match wanted.image_type {
            CL_MEM_OBJECT_IMAGE1D | CL_MEM_OBJECT_IMAGE1D_BUFFER => [wanted.image_width, 1, 1],
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [wanted.image_width, wanted.image_array_size, 1],
            CL_MEM_OBJECT_IMAGE2D => [wanted.image_width, wanted.image_height, 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [wanted.image_width, wanted.image_height, wanted.image_array_size],
            CL_MEM_OBJECT_IMAGE3D => [wanted.image_width, wanted.image_height, wanted.image_depth],
            _ => return Err(CL_INVALID_IMAGE_DESCRIPTOR),
        };
        require(!extent.contains(&0), CL_INVALID_IMAGE_SIZE)?;
        let row = wanted.image_row_pitch.max(extent[0].saturating_mul(pixel));
        Ok(Shape { format, pixel, extent, pitches: [row, wanted.image_slice_pitch.max(row.saturating_mul(extent[1]))] })
    }

    fn in_bytes(&self, [x, y, z]: [usize; 3]) -> [usize; 3] {
        [x.saturating_mul(self.pixel), y, z]
    }

    /// Integer and 8-bit channels take the low bytes of the colour's 32-bit components.
    fn pixel_of(&self, color: &[u8]) -> Vec<u8> {
        let width = TYPES.iter().find(|row| row.0 == self.format[1]).map_or(1, |row| row.1);
        let channel = |bytes: &[u8; 4]| match self.format[1] {
            CL_UNORM_INT8 => vec![(f32::from_ne_bytes(*bytes) * 255.0).round() as u8],
            _ => bytes[..width].to_vec(),
        };
        color.as_chunks().0.iter().flat_map(channel).take(self.pixel).collect()
    }
}

impl Driver {
    pub fn add_image(
        &mut self,
        context: Handle,
        flags: cl_mem_flags,
        format: Option<&Format>,
        wanted: Option<&cl_image_desc>,
        host: Pointer,
    ) -> Outcome<Handle> {
        self.context(context)?;
        let wanted = wanted.ok_or(CL_INVALID_IMAGE_DESCRIPTOR)?;
        let shape = Shape::new(*format.ok_or(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)?, wanted)?;
        let (size, parent) = (shape.pitches[1].saturating_mul(shape.extent[2]), wanted.buffer as Handle);
        let image = if parent == 0 {
            self.add_memory(context, wanted.image_type, flags, size, host)?
        } else {
            let span = self
                .memory(parent)
                .and_then(|parent| parent.span.part(0, size))
                .or(Err(CL_INVALID_IMAGE_DESCRIPTOR))?;
            self.add(Body::Memory(Memory::new(wanted.image_type, flags, span)), context, &[parent])
        };
        let memory = self.memory(image)?;
        (memory.shape, memory.parent) = (Some(shape), parent);
        Ok(image)
    }

    fn shape(&mut self, image: Handle) -> Outcome<Shape> {
        self.memory(image)?.shape.ok_or(CL_INVALID_MEM_OBJECT)
    }

    fn image_window(&mut self, image: Handle, origin: Triple, region: Triple) -> Outcome<Window> {
        let (shape, origin, region) = (self.shape(image)?, triple(origin)?, triple(region)?);
        require((0..3).all(|axis| origin[axis].saturating_add(region[axis]) <= shape.extent[axis]), CL_INVALID_VALUE)?;
        let span = &self.memory(image)?.span;
        Window::new(shape.in_bytes(origin), shape.in_bytes(region), shape.pitches, |offset, size| {
            span.part(offset, size)
        })
    }

    pub fn image_copy(
        &mut self,
        from: Handle,
        to: Handle,
        from_origin: Triple,
        to_origin: Triple,
        region: Triple,
    ) -> Outcome<Command> {
        require(self.shape(from)?.format == self.shape(to)?.format, CL_IMAGE_FORMAT_MISMATCH)?;
        Ok(copy(
            CL_COMMAND_COPY_IMAGE,
            &[from, to],
            self.image_window(from, from_origin, region)?,
            self.image_window(to, to_origin, region)?,
        ))
    }

    /// A copy between an image and a buffer, in the direction that `kind` names.
    pub fn image_buffer_copy(
        &mut self,
        kind: cl_command_type,
        image: Handle,
        origin: Triple,
        region: Triple,
        buffer: Handle,
        offset: usize,
    ) -> Outcome<Command> {
        let pixels = self.image_window(image, origin, region)?;
        let region = self.shape(image)?.in_bytes(triple(region)?);
        let bytes = self.buffer_window(buffer, Some(&[offset, 0, 0]), Some(&region), [0, 0])?;
        let (from, to) = if kind == CL_COMMAND_COPY_IMAGE_TO_BUFFER { (pixels, bytes) } else { (bytes, pixels) };
        Ok(copy(kind, &[image, buffer], from, to))
    }

    pub fn image_fill(&mut self, image: Handle, color: Pointer, origin: Triple, region: Triple) -> Outcome<Command> {
        let window = self.image_window(image, origin, region)?;
        let pixel = self.shape(image)?.pixel_of(&color.span(16)?.read());
        Ok(Command::new(CL_COMMAND_FILL_IMAGE, &[image]).doing(move |_| window.rows().for_each(|row| row.fill(&pixel))))
    }
}

pub extern "C" fn create_image(
    context: Handle,
    flags: cl_mem_flags,
    format: Option<&Format>,
    wanted: Option<&cl_image_desc>,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| driver.add_image(context, flags, format, wanted, host))
}

pub extern "C" fn create_with_properties(
    context: Handle,
    _properties: usize,
    flags: cl_mem_flags,
    format: Option<&Format>,
    wanted: Option<&cl_image_desc>,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    create_image(context, flags, format, wanted, host, error)
}

pub extern "C" fn create_2d(
    context: Handle,
    flags: cl_mem_flags,
    format: Option<&Format>,
    width: usize,
    height: usize,
    row: usize,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    create_image(
        context,
        flags,
        format,
        Some(&description(CL_MEM_OBJECT_IMAGE2D, [width, height, 1], [row, 0])),
        host,
        error,
    )
}

pub extern "C" fn create_3d(
    context: Handle,
    flags: cl_mem_flags,
    format: Option<&Format>,
    width: usize,
    height: usize,
    depth: usize,
    row: usize,
    slice: usize,
    host: Pointer,
    error: Out<cl_int>,
) -> Handle {
    create_image(
        context,
        flags,
        format,
        Some(&description(CL_MEM_OBJECT_IMAGE3D, [width, height, depth], [row, slice])),
        host,
        error,
    )
}

pub extern "C" fn formats(
    context: Handle,
    _flags: cl_mem_flags,
    _kind: cl_uint,
    capacity: cl_uint,
    out: Room<Format>,
    count: Out<cl_uint>,
) -> cl_int {
    status(|driver| {
        driver.context(context)?;
        out.fill(capacity, ORDERS.iter().flat_map(|order| TYPES.map(|channel| [order.0, channel.0])));
        set(count, (ORDERS.len() * TYPES.len()) as cl_uint);
        Ok(())
    })
}

pub extern "C" fn info(handle: Handle, name: cl_uint, size: usize, value: Pointer, size_ret: Out<usize>) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let (shape, image) = (driver.shape(handle)?, driver.memory(handle)?);
        Ok(match (name, image.kind) {
            (CL_IMAGE_FORMAT, _) => shape.format[..].into(),
            (CL_IMAGE_ELEMENT_SIZE, _) => shape.pixel.into(),
            (CL_IMAGE_ROW_PITCH, _) => shape.pitches[0].into(),
            (CL_IMAGE_SLICE_PITCH, CL_MEM_OBJECT_IMAGE3D | CL_MEM_OBJECT_IMAGE2D_ARRAY) => shape.pitches[1].into(),
            (CL_IMAGE_WIDTH, _) => shape.extent[0].into(),
            (CL_IMAGE_HEIGHT, CL_MEM_OBJECT_IMAGE2D | CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D)
            | (CL_IMAGE_ARRAY_SIZE, CL_MEM_OBJECT_IMAGE1D_ARRAY) => shape.extent[1].into(),
            (CL_IMAGE_DEPTH, CL_MEM_OBJECT_IMAGE3D) | (CL_IMAGE_ARRAY_SIZE, CL_MEM_OBJECT_IMAGE2D_ARRAY) => {
                shape.extent[2].into()
            }
            (CL_IMAGE_SLICE_PITCH | CL_IMAGE_HEIGHT | CL_IMAGE_DEPTH | CL_IMAGE_ARRAY_SIZE, _) => 0usize.into(),
            (CL_IMAGE_BUFFER, _) => parent(handle, image.parent),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

pub extern "C" fn read_or_write<const KIND: cl_command_type>(
    queue: Handle,
    image: Handle,
    blocking: cl_bool,
    origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host: Pointer,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, blocking, Order(waits, list, event), |driver| {
        let device = driver.image_window(image, origin, region)?;
        let host = host_window(host, [0; 3], driver.shape(image)?.in_bytes(triple(region)?), [row, slice])?;
        Ok(exchange(KIND, KIND == CL_COMMAND_READ_IMAGE, image, device, host))
    })
}

pub extern "C" fn copy_image(
    queue: Handle,
    from: Handle,
    to: Handle,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.image_copy(from, to, from_origin, to_origin, region)
    })
}

pub extern "C" fn copy_to_buffer(
    queue: Handle,
    image: Handle,
    buffer: Handle,
    origin: Triple,
    region: Triple,
    offset: usize,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.image_buffer_copy(CL_COMMAND_COPY_IMAGE_TO_BUFFER, image, origin, region, buffer, offset)
    })
}

pub extern "C" fn copy_from_buffer(
    queue: Handle,
    buffer: Handle,
    image: Handle,
    offset: usize,
    origin: Triple,
    region: Triple,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| {
        driver.image_buffer_copy(CL_COMMAND_COPY_BUFFER_TO_IMAGE, image, origin, region, buffer, offset)
    })
}

pub extern "C" fn fill_image(
    queue: Handle,
    image: Handle,
    color: Pointer,
    origin: Triple,
    region: Triple,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
) -> cl_int {
    enqueue(queue, CL_FALSE, Order(waits, list, event), |driver| driver.image_fill(image, color, origin, region))
}

pub extern "C" fn map_image(
    queue: Handle,
    image: Handle,
    blocking: cl_bool,
    _flags: cl_map_flags,
    origin: Triple,
    region: Triple,
    row: Out<usize>,
    slice: Out<usize>,
    waits: cl_uint,
    list: List<Handle>,
    event: Room<Handle>,
    error: Out<cl_int>,
) -> usize {
    let (address, status) = map(CL_COMMAND_MAP_IMAGE, queue, image, blocking, Order(waits, list, event), |driver| {
        let pitches = driver.shape(image)?.pitches;
        *row.ok_or(CL_INVALID_VALUE)? = pitches[0];
        set(slice, pitches[1]);
        Ok(driver.image_window(image, origin, region)?.address())
    });
    set(error, status);
    address
}

pub extern "C" fn create_sampler(
    context: Handle,
    normalized: cl_bool,
    addressing: cl_uint,
    filter: cl_uint,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        driver.context(context)?;
        require((CL_ADDRESS_NONE..=CL_ADDRESS_MIRRORED_REPEAT).contains(&addressing), CL_INVALID_VALUE)?;
        require([CL_FILTER_NEAREST, CL_FILTER_LINEAR].contains(&filter), CL_INVALID_VALUE)?;
        Ok(driver.add(Body::Sampler(Sampler { normalized, addressing, filter }), context, &[]))
    })
}

pub extern "C" fn create_sampler_with_properties(context: Handle, list: List<u64>, error: Out<cl_int>) -> Handle {
    let list = list.terminated(2);
    let get = |name: cl_uint, default| property(&list, name).map_or(default, |value| value as cl_uint);
    create_sampler(
        context,
        get(CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE),
        get(CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP),
        get(CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST),
        error,
    )
}

pub extern "C" fn sampler_info(
    handle: Handle,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        let sampler = driver.sampler(handle)?;
        Ok(match name {
            CL_SAMPLER_NORMALIZED_COORDS => sampler.normalized.into(),
            CL_SAMPLER_ADDRESSING_MODE => sampler.addressing.into(),
            CL_SAMPLER_FILTER_MODE => sampler.filter.into(),
            CL_SAMPLER_CONTEXT => parent(handle, driver.context_of(handle, Kind::Sampler)?),
            CL_SAMPLER_REFERENCE_COUNT => driver.reference_count(handle),
            _ => return Err(CL_INVALID_VALUE),
        })
    })
}

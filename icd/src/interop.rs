//! OpenGL and EGL sharing, pretended: every name but 0 is an object of a fixed size, and every fence has passed.

use crate::event::Event;
use crate::image::description;
use crate::prelude::*;

const BUFFER_SIZE: usize = 4096;
const IMAGE_SIDE: usize = 16;

fn add_picture(driver: &mut Driver, context: Handle, flags: cl_mem_flags) -> Outcome<Handle> {
    let shape = description(CL_MEM_OBJECT_IMAGE2D, [IMAGE_SIDE, IMAGE_SIDE, 1], [0, 0]);
    driver.add_image(context, flags, Some(&[CL_RGBA, CL_UNORM_INT8]), Some(&shape), Pointer::NULL)
}

pub extern "C" fn from_gl<const TYPE: cl_uint>(
    context: Handle,
    flags: cl_mem_flags,
    name: cl_uint,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| {
        driver.context(context)?;
        require(name != 0, CL_INVALID_GL_OBJECT)?;
        let memory = match TYPE {
            CL_GL_OBJECT_BUFFER => driver.add_buffer(context, flags, BUFFER_SIZE, Pointer::NULL)?,
            _ => add_picture(driver, context, flags)?,
        };
        driver.memory(memory)?.gl = Some((TYPE, name));
        Ok(memory)
    })
}

pub extern "C" fn from_gl_texture(
    context: Handle,
    flags: cl_mem_flags,
    _target: cl_uint,
    _level: cl_int,
    name: cl_uint,
    error: Out<cl_int>,
) -> Handle {
    from_gl::<CL_GL_OBJECT_TEXTURE2D>(context, flags, name, error)
}

pub extern "C" fn from_egl_image(
    context: Handle,
    _display: usize,
    _image: usize,
    flags: cl_mem_flags,
    _properties: usize,
    error: Out<cl_int>,
) -> Handle {
    create(error, |driver| add_picture(driver, context, flags))
}

fn fence(context: Handle, kind: cl_command_type, error: Out<cl_int>) -> Handle {
    create(error, |driver| {
        driver.context(context)?;
        Ok(driver.add(Body::Event(Event::new(0, kind, CL_COMPLETE)), context, &[]))
    })
}

pub extern "C" fn from_gl_sync(context: Handle, _sync: usize, error: Out<cl_int>) -> Handle {
    fence(context, CL_COMMAND_GL_FENCE_SYNC_OBJECT_KHR, error)
}

pub extern "C" fn from_egl_sync(context: Handle, _sync: usize, _display: usize, error: Out<cl_int>) -> Handle {
    fence(context, cl_egl::CL_COMMAND_EGL_FENCE_SYNC_OBJECT_KHR, error)
}

pub extern "C" fn gl_object_info(memory: Handle, kind: Out<cl_uint>, name: Out<cl_uint>) -> cl_int {
    status(|driver| {
        let gl = driver.memory(memory)?.gl.ok_or(CL_INVALID_GL_OBJECT)?;
        set(kind, gl.0);
        set(name, gl.1);
        Ok(())
    })
}

pub extern "C" fn gl_context_info(
    properties: List<u64>,
    name: cl_uint,
    size: usize,
    value: Pointer,
    size_ret: Out<usize>,
) -> cl_int {
    answer(size, value, size_ret, |driver| {
        require(
            [CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, CL_DEVICES_FOR_GL_CONTEXT_KHR].contains(&name),
            CL_INVALID_VALUE,
        )?;
        Ok(driver.device_named_by(&properties.terminated(2))?.into())
    })
}

/* What every layer exports. The including file defines `fill_table`, and passes its calls on to `next`. */
#include <CL/cl_icd.h>

static cl_icd_dispatch table;
static const cl_icd_dispatch *next;

static void fill_table(void);

cl_int clGetLayerInfo(cl_uint name, size_t size, void *value, size_t *size_out)
{
    enum { API_VERSION = 0x4240, VERSION_100 = 100 };
    if (name != API_VERSION)
        return CL_INVALID_VALUE;
    if (value && size >= sizeof(cl_uint))
        *(cl_uint *)value = VERSION_100;
    if (size_out)
        *size_out = sizeof(cl_uint);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out, const cl_icd_dispatch **table_out)
{
    cl_uint own = sizeof table / sizeof(void *);
    next = target;
    fill_table();
    *count_out = count < own ? count : own;
    *table_out = &table;
    return CL_SUCCESS;
}

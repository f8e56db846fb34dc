//! What the Python package cannot write as ctypes callbacks, which can neither raise an exception
//! nor run while one is pending. The library does not link to Python: the package finds its symbols.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use once_cell::race::OnceBox;

use super::{args, dlpack, guard, numpy};
use crate::error::{Result, ensure, error};

type Object = *mut c_void;
type Find = unsafe extern "C" fn(symbol: *const c_char) -> *mut c_void;

/// Functions of Python's stable ABI.
struct Interpreter {
    capsule_is_valid: unsafe extern "C" fn(Object, *const c_char) -> c_int,
    capsule_pointer: unsafe extern "C" fn(Object, *const c_char) -> *mut c_void,
    call_method: unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object,
    get_buffer: unsafe extern "C" fn(Object, *mut c_void, c_int) -> c_int,
    decref: unsafe extern "C" fn(Object),
}

static PYTHON: OnceBox<Interpreter> = OnceBox::new();

/// For tensormem's Python package alone. Later versions accept the same names, and may add others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormem_python_hook(
    name: *const c_char,
    find: Option<unsafe extern "C" fn(symbol: *const c_char) -> *mut c_void>,
) -> *const c_void {
    guard::value_or(ptr::null(), || {
        let find = find.ok_or_else(|| error!(InvalidArgument, "find is null"))?;
        // SAFETY: the module's contract; `find` gives the running interpreter's symbols.
        let name = unsafe {
            PYTHON.get_or_try_init(|| Interpreter::new(find).map(Box::new))?;
            args::text(name, "name")?.unwrap_or_default()
        };
        match name {
            "numpy_handler" => Ok((&raw const numpy::HANDLER).cast()),
            "destroy_capsule" => Ok(destroy_capsule as *const c_void),
            "get_buffer" => Ok(get_buffer as *const c_void),
            _ => Err(error!(NotFound, "there is no hook named {name:?}")),
        }
    })
}

impl Interpreter {
    unsafe fn new(find: Find) -> Result<Self> {
        // SAFETY: the caller's contract; each field has its function's signature.
        unsafe {
            Ok(Self {
                capsule_is_valid: function(find, c"PyCapsule_IsValid")?,
                capsule_pointer: function(find, c"PyCapsule_GetPointer")?,
                call_method: function(find, c"PyObject_CallMethod")?,
                get_buffer: function(find, c"PyObject_GetBuffer")?,
                decref: function(find, c"Py_DecRef")?,
            })
        }
    }
}

unsafe fn function<F>(find: Find, name: &CStr) -> Result<F> {
    // SAFETY: the caller's contract: `F` is the type of the function that `find` returns.
    unsafe {
        let address = find(name.as_ptr());
        ensure!(!address.is_null(), Unavailable, "this Python lacks {name:?}");
        Ok(mem::transmute_copy(&address))
    }
}

/// A DLPack capsule's destructor. A consumer renames the capsule, and then owns the tensor.
unsafe extern "C" fn destroy_capsule(capsule: Object) {
    let Some(python) = PYTHON.get() else { return };
    for (name, is_legacy) in [(c"dltensor_versioned", false), (c"dltensor", true)] {
        // SAFETY: Python holds the GIL, and the package put one of our tensors in the capsule.
        unsafe {
            if (python.capsule_is_valid)(capsule, name.as_ptr()) != 0 {
                dlpack::discard((python.capsule_pointer)(capsule, name.as_ptr()), is_legacy);
            }
        }
    }
}

/// A `bf_getbuffer` slot that calls `__buffer__`, which Python does by itself only from 3.12 on.
unsafe extern "C" fn get_buffer(object: Object, view: *mut c_void, flags: c_int) -> c_int {
    let Some(python) = PYTHON.get() else { return -1 };
    // SAFETY: Python holds the GIL, and `view` takes a reference of its own.
    unsafe {
        let exporter = (python.call_method)(object, c"__buffer__".as_ptr(), c"i".as_ptr(), flags);
        if exporter.is_null() {
            return -1;
        }
        let outcome = (python.get_buffer)(exporter, view, flags);
        (python.decref)(exporter);
        outcome
    }
}

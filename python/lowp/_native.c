// The few things that ctypes cannot do, or not quickly. It uses only Python's stable ABI.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "lowp.h"

// convert(plan, count, dst, dst_size, src, src_size) is lowp_convert for so many adjacent elements, where the cost of the
// call is all that counts. A plan starts with the addresses of that function and of its options, and the names of the two
// types. It returns whether all went well; if not, the usual way will say why.
static PyObject *convert(PyObject *module, PyObject *const *args, Py_ssize_t count) {
  (void)module;
  if (count != 6) return PyErr_Format(PyExc_TypeError, "convert takes 6 arguments");
  PyObject *plan = args[0];
  if (PyTuple_Size(plan) < 4) return PyErr_Format(PyExc_TypeError, "the plan is no tuple of 4");
  __typeof__(&lowp_convert) function = (__typeof__(function))PyLong_AsSize_t(PyTuple_GetItem(plan, 0));
  const lowp_convert_options *options = PyLong_AsVoidPtr(PyTuple_GetItem(plan, 1));
  const char *to = PyBytes_AsString(PyTuple_GetItem(plan, 2)), *from = PyBytes_AsString(PyTuple_GetItem(plan, 3));
  const int64_t cols = PyLong_AsLongLong(args[1]);
  const lowp_matrix dst = lowp_view(PyLong_AsVoidPtr(args[2]), PyLong_AsSize_t(args[3]), to, 1, cols);
  const lowp_matrix src = lowp_view(PyLong_AsVoidPtr(args[4]), PyLong_AsSize_t(args[5]), from, 1, cols);
  if (PyErr_Occurred()) return NULL;

  PyThreadState *thread = PyEval_SaveThread();
  lowp_status status = function(NULL, &dst, &src, options);
  PyEval_RestoreThread(thread);
  return PyBool_FromLong(status == LOWP_OK);
}

// address(array) returns that of a numpy array's first element.
static PyObject *address(PyObject *module, PyObject *array) {
  (void)module;
  Py_buffer buffer;
  if (PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES) < 0) return NULL;
  PyObject *result = PyLong_FromVoidPtr(buffer.buf);
  PyBuffer_Release(&buffer);
  return result;
}

// A lowp_context's interrupted. It runs Python's signal handlers, and appends what one raises to a list.
static int interrupted(void *list) {
  PyGILState_STATE state = PyGILState_Ensure();
  int raised = PyErr_CheckSignals() < 0;
  if (raised) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) PyException_SetTraceback(value, traceback);
    if (PyList_Append(list, value) < 0) PyErr_Clear();
    Py_DecRef(type), Py_DecRef(value), Py_DecRef(traceback);
  }
  PyGILState_Release(state);
  return raised;
}

static PyMethodDef methods[] = {
    {"convert", (PyCFunction)(void (*)(void))convert, METH_FASTCALL, NULL},
    {"address", address, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "lowp._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddIntConstant(module, "INTERRUPTED", (long)(intptr_t)interrupted) < 0 ||
                 PyModule_AddStringConstant(module, "VERSION", LOWP_VERSION) < 0))
    Py_CLEAR(module);
  return module;
}

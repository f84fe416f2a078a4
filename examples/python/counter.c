/* tickets._counter, a built-in module with global state. Each interpreter gets its own. */
#include <Python.h>

static long count;

static PyObject* next(PyObject* Py_UNUSED(module), PyObject* Py_UNUSED(args)) {
  return PyLong_FromLong(++count);
}

static PyMethodDef methods[] = {{"next", next, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_counter", .m_methods = methods};

PyMODINIT_FUNC PyInit__counter(void) { return PyModuleDef_Init(&definition); }

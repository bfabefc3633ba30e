// A vector quantizer in plain C: encode(rows, codebook) gives each row's code, as int32 bytes.
#include <Python.h>

#include <coterie.h>

static const coterie_api *api;

static int is_table_of_doubles(const Py_buffer *view) {
    return view->ndim == 2 && strcmp(view->format, "d") == 0;
}

static PyObject *codes_of(const Py_buffer *rows, const Py_buffer *codebook) {
    if (!is_table_of_doubles(rows) || !is_table_of_doubles(codebook) ||
        rows->shape[1] != codebook->shape[1])
        return PyErr_Format(PyExc_TypeError, "pass two float64 tables of the same width");
    PyObject *codes = PyByteArray_FromStringAndSize(NULL, rows->shape[0] * sizeof(int32_t));
    if (!codes) return NULL;
    int32_t *labels = (int32_t *)PyByteArray_AsString(codes);

    coterie_matrix X = {rows->buf, rows->shape[0], rows->shape[1], COTERIE_FLOAT64};
    PyThreadState *thread = PyEval_SaveThread();
    coterie_status status =
        api->nearest_center(NULL, &X, codebook->buf, codebook->shape[0], labels, NULL);
    PyEval_RestoreThread(thread);

    if (status == COTERIE_OK) return codes;
    Py_DECREF(codes);
    return PyErr_Format(PyExc_ValueError, "%s", api->status_message(status));
}

static PyObject *encode(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *first, *second, *codes = NULL;
    Py_buffer rows, codebook;
    if (!PyArg_ParseTuple(arguments, "OO", &first, &second)) return NULL;
    if (PyObject_GetBuffer(first, &rows, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return NULL;
    if (PyObject_GetBuffer(second, &codebook, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) {
        codes = codes_of(&rows, &codebook);
        PyBuffer_Release(&codebook);
    }
    PyBuffer_Release(&rows);
    return codes;
}

static PyMethodDef methods[] = {{"encode", encode, METH_VARARGS, "Each row's code."}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "quantize", .m_methods = methods};

PyMODINIT_FUNC PyInit_quantize(void) {
    api = coterie_import();
    return api ? PyModule_Create(&definition) : NULL;
}

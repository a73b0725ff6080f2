// The Python side of the shim's binding: argument conversion, calls and exceptions, as pybind11 does them.
#include <Python.h>
#include <assay/binding.h>

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

// libtorch_python exports these. Its own headers would make this file ten times slower to compile.
namespace pybind11 {
enum class return_value_policy : uint8_t { automatic };
class handle {
 public:
  PyObject* object;
};
namespace detail {
template <class T, class = void>
struct type_caster {
  T value;
  std::vector<int64_t> elements;  // Only the caster of IntArrayRef uses it.
  bool load(handle source, bool convert);
  static handle cast(const T& value, return_value_policy policy, handle parent);
};
}  // namespace detail
}  // namespace pybind11

namespace torch {
void translate_exception_to_python(const std::exception_ptr& error);
struct PyWarningHandler {
  PyWarningHandler() noexcept;
  ~PyWarningHandler() noexcept(false);
  alignas(16) char state[256];
};
}  // namespace torch

namespace assay::runtime {
namespace {

using shim::Owned;
using pybind11::detail::type_caster;

// Thrown when a Python exception is already set.
struct PythonError {};

Object* checked(Object* result) {
  if (!result) throw PythonError{};
  return result;
}

bool succeeded() {
  if (!PyErr_Occurred()) return true;
  PyErr_Clear();
  return false;
}

// Floats are refused, but any other number is truncated: a 0-dimensional tensor, for one.
Object* as_integer(Object* source) {
  if (PyFloat_Check(source)) return nullptr;
  Object* integer = PyNumber_Index(source);
  if (!succeeded() && PyNumber_Check(source)) integer = PyNumber_Long(source);
  return succeeded() ? integer : nullptr;
}

template <class T> bool load_by_torch(Object* source, T& value) {
  type_caster<T> caster;
  if (!caster.load({source}, true)) return false;
  value = std::move(caster.value);
  return true;
}

bool is_finite_iterable(Object* source) {
  if (PyGen_Check(source) || PyAnySet_Check(source)) return true;
  for (const char* name : {"dict_keys", "dict_values", "dict_items", "map", "zip"})
    if (strcmp(Py_TYPE(source)->tp_name, name) == 0) return true;
  return false;
}

// Sets the Python exception for the C++ exception in flight.
void translate(bool with_torch_errors) {
  const auto set = [&](PyObject* type, const std::exception& error) {
    if (with_torch_errors) torch::translate_exception_to_python(std::current_exception());
    else PyErr_SetString(type, error.what());
  };
  try {
    throw;
  } catch (const PythonError&) {
  } catch (const std::bad_alloc& error) { set(PyExc_MemoryError, error);
  } catch (const std::domain_error& error) { set(PyExc_ValueError, error);
  } catch (const std::invalid_argument& error) { set(PyExc_ValueError, error);
  } catch (const std::length_error& error) { set(PyExc_ValueError, error);
  } catch (const std::range_error& error) { set(PyExc_ValueError, error);
  } catch (const std::out_of_range& error) { set(PyExc_IndexError, error);
  } catch (const std::overflow_error& error) { set(PyExc_OverflowError, error);
  } catch (const std::exception&) { torch::translate_exception_to_python(std::current_exception());
  } catch (...) { PyErr_SetString(PyExc_RuntimeError, "Caught an unknown exception!");
  }
}

// Fills `arguments` from positions, keywords and defaults. False if they do not fit the parameters.
bool arrange(const Function& function, Object* positional, Object* keywords, std::vector<Object*>& arguments) {
  const size_t given = length(positional);
  if (given > function.arity) return false;
  Py_ssize_t keywords_used = 0;
  for (size_t index = 0; index < function.arity; ++index) {
    const Parameter& parameter = function.parameters[index];
    Object* argument = index < given ? item(positional, index) : nullptr;
    if (!argument && keywords && parameter.name && (argument = PyDict_GetItemString(keywords, parameter.name)))
      ++keywords_used;
    if (!argument && !(argument = parameter.default_value)) return false;
    arguments.push_back(argument);
  }
  return keywords_used == (keywords ? PyDict_Size(keywords) : 0);
}

void refuse(const Function& function, Object* positional, Object* keywords) {
  std::string signature;
  for (size_t index = 0; index < function.arity; ++index) {
    const Parameter& parameter = function.parameters[index];
    signature += (index ? ", " : "") + (parameter.name ? parameter.name : "arg" + std::to_string(index));
    signature += std::string(": ") + parameter.type;
  }
  std::string given;
  for (size_t index = 0; index < length(positional); ++index)
    given += std::string(index ? ", " : "") + Py_TYPE(item(positional, index))->tp_name;
  if (keywords && PyDict_Size(keywords)) given += "; and keyword arguments";
  PyErr_Format(PyExc_TypeError,
               "%s(): incompatible function arguments. The following argument types are supported:\n"
               "    1. (%s)\n\nInvoked with types: %s",
               function.name, signature.c_str(), given.c_str());
}

Object* call_showing_warnings(const Function& function, Object* const* arguments) {
  Owned result;
  std::exception_ptr error;
  {
    // Its destructor may throw, so no exception may be in flight when it runs.
    torch::PyWarningHandler warnings;
    try {
      result.object = function.call(function.callable, arguments);
    } catch (...) {
      error = std::current_exception();
    }
  }
  if (error) std::rethrow_exception(error);
  return result.take();
}

Object* dispatch(Object* capsule, Object* positional, Object* keywords) {
  const auto& function = *static_cast<const Function*>(PyCapsule_GetPointer(capsule, nullptr));
  try {
    std::vector<Object*> arguments;
    arguments.reserve(function.arity);
    if (arrange(function, positional, keywords, arguments)) {
      Object* result = function.with_torch_errors ? call_showing_warnings(function, arguments.data())
                                                  : function.call(function.callable, arguments.data());
      if (result) return result;
    }
    refuse(function, positional, keywords);
  } catch (...) {
    translate(function.with_torch_errors);
  }
  return nullptr;
}

}  // namespace

bool load(Object* source, long long& value) {
  Owned integer(as_integer(source));
  return integer.object && (value = PyLong_AsLongLong(integer.object), succeeded());
}

bool load(Object* source, unsigned long long& value) {
  Owned integer(as_integer(source));
  return integer.object && (value = PyLong_AsUnsignedLongLong(integer.object), succeeded());
}

bool load(Object* source, double& value) {
  value = PyFloat_AsDouble(source);
  return succeeded();
}

bool load(Object* source, bool& value) {
  const PyNumberMethods* number = Py_TYPE(source)->tp_as_number;
  const int truth = source == Py_None ? 0 : number && number->nb_bool ? number->nb_bool(source) : -1;
  value = truth == 1;
  return succeeded() && truth >= 0;
}

bool load(Object* source, std::string& value) {
  Py_ssize_t size = 0;
  const char* text = nullptr;
  if (PyUnicode_Check(source)) text = PyUnicode_AsUTF8AndSize(source, &size);
  else if (PyBytes_Check(source)) text = PyBytes_AsString(source), size = PyBytes_Size(source);
  else if (PyByteArray_Check(source)) text = PyByteArray_AsString(source), size = PyByteArray_Size(source);
  if (!succeeded() || !text) return false;
  value.assign(text, size);
  return true;
}

bool load(Object* source, at::Tensor& value) { return load_by_torch(source, value); }
bool load(Object* source, c10::Scalar& value) { return load_by_torch(source, value); }

bool load(Object* source, c10::IntArrayRef& value, Object*& owner) {
  type_caster<c10::IntArrayRef> caster;
  if (!caster.load({source}, true)) return false;
  const size_t count = caster.value.size();
  const auto* bytes = reinterpret_cast<const char*>(caster.value.data());
  owner = checked(PyBytes_FromStringAndSize(bytes, count * sizeof(int64_t)));
  value = c10::IntArrayRef(reinterpret_cast<const int64_t*>(PyBytes_AsString(owner)), count);
  return true;
}

Object* items_of(Object* source, bool for_vector) {
  const bool is_text = PyUnicode_Check(source) || PyBytes_Check(source);
  const bool accepted = PySequence_Check(source) ? !(for_vector && is_text) : for_vector && is_finite_iterable(source);
  return accepted ? checked(PySequence_Tuple(source)) : nullptr;
}

Object* cast(long long value) { return checked(PyLong_FromLongLong(value)); }
Object* cast(unsigned long long value) { return checked(PyLong_FromUnsignedLongLong(value)); }
Object* cast(double value) { return checked(PyFloat_FromDouble(value)); }
Object* cast(bool value) { return PyBool_FromLong(value); }
Object* cast(const std::string& value) { return checked(PyUnicode_DecodeUTF8(value.data(), value.size(), nullptr)); }
Object* cast(const at::Tensor& value) { return checked(type_caster<at::Tensor>::cast(value, {}, {}).object); }
Object* cast(const c10::Scalar& value) { return checked(type_caster<c10::Scalar>::cast(value, {}, {}).object); }

Object* none() { return Py_NewRef(Py_None); }
bool is_none(Object* source) { return source == Py_None; }
Object* new_sequence(size_t length, bool as_list) {
  return checked(as_list ? PyList_New(length) : PyTuple_New(length));
}
void set_item(Object* sequence, size_t index, Object* item) {
  (PyList_Check(sequence) ? PyList_SetItem : PyTuple_SetItem)(sequence, index, item);
}
Object* item(Object* tuple, size_t index) { return PyTuple_GET_ITEM(tuple, index); }
size_t length(Object* tuple) { return PyTuple_GET_SIZE(tuple); }
void release(Object* object) { Py_XDECREF(object); }

// Python never unloads an extension, so what describes its functions is never freed.
void define(Object* module, const Function& function) {
  auto* kept = new Function(function);
  kept->name = strdup(function.name);
  auto* method = new PyMethodDef{kept->name, reinterpret_cast<PyCFunction>(dispatch), METH_VARARGS | METH_KEYWORDS,
                                 strdup(function.doc)};
  Owned capsule(checked(PyCapsule_New(kept, nullptr, nullptr)));
  Owned module_name(checked(PyModule_GetNameObject(module)));
  Owned callable(checked(PyCFunction_NewEx(method, capsule.object, module_name.object)));
  if (PyModule_AddObjectRef(module, kept->name, callable.object) < 0) throw PythonError{};
}

void set_doc(Object* module, const char* doc) {
  if (PyModule_SetDocString(module, doc) < 0) throw PythonError{};
}

Object* create_module(const char* name, void (*fill)(Object* module)) {
  struct Definition : PyModuleDef {
    void (*fill)(Object*);
    PyModuleDef_Slot slots[2];
  };
  int (*execute)(Object*) = [](Object* module) {
    try {
      static_cast<Definition*>(PyModule_GetDef(module))->fill(module);
      return 0;
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_ImportError, error.what());
    } catch (...) {
      translate(false);
    }
    return -1;
  };
  auto* definition =
      new Definition{{PyModuleDef_HEAD_INIT, name}, fill, {{Py_mod_exec, reinterpret_cast<void*>(execute)}}};
  definition->m_slots = definition->slots;
  return PyModuleDef_Init(definition);
}

}  // namespace assay::runtime

/* Following a version's steps, testing what they reach, and filling `in`.

   `support/kinds.py` defines the rules that are repeated here. */

#define LARGEST_EXTENT ((ol_index)1 << 56)

typedef struct {
    ol_value *slot;
    Argument *argument;
} Inputs;

static ol_index real_size(const Dtype *dtype) {
    return dtype->kind == 'c' ? dtype->size / 2 : dtype->size;
}

/* Zero for an axis along which the address never moves. */
static ol_index pace(const Array *array, ol_index axis) {
    return array->shape[axis] > 1 ? labs(array->strides[axis]) : 0;
}

/* The layout of an array that is not contiguous, or -1 if its axes are not in that order. */
static ol_index layout_in_order(const Array *array, const ol_index *order) {
    ol_index size = array->dtype->size, reach = size, inner = -1, last = order[array->ndim - 1];
    int dense = 1, overlapping = 0;
    for (ol_index place = array->ndim - 1; place >= 0; place--) {
        ol_index axis = order[place], step = pace(array, axis);
        if (!step && axis != place)
            return -1;
        if (step && inner >= 0 &&
            (step < pace(array, inner) || (step == pace(array, inner) && axis > inner)))
            return -1;
        if (step)
            inner = axis;
        if (array->shape[axis] > 1) {
            dense &= array->strides[axis] == reach;
            overlapping |= step < reach;
            reach += (array->shape[axis] - 1) * step;
        }
    }
    if (dense)
        return DENSE;
    if (overlapping && array->flags & WRITEABLE)
        return OVERLAPPING;
    return array->shape[last] == 1 || array->strides[last] == size ? ROWS : STRIDED;
}

static int has_kind(const Array *array, const Dtype *dtype, const ArrayKind *kind) {
    int flags = array->flags, ndim = array->ndim;
    if (ndim != kind->ndim || !same_dtype(array->dtype, dtype) || !(flags & ALIGNED) ||
        !(flags & WRITEABLE) != !kind->writeable)
        return 0;
    for (int axis = 0; axis < ndim; axis++)
        if (array->shape[axis] > LARGEST_EXTENT)
            return 0;
    if (!(flags & (C_CONTIGUOUS | F_CONTIGUOUS)))
        return layout_in_order(array, kind->order) == kind->layout;
    for (int place = 0; place < ndim; place++)
        if (kind->order[place] != (flags & C_CONTIGUOUS ? place : ndim - 1 - place))
            return 0;
    return kind->layout == DENSE;
}

/* Returns the slot after the array's. Without a kind, the axes keep their order. */
static ol_value *pass_array(ol_value *slot, Buffer *buffer, const ArrayKind *kind) {
    const Array *array = buffer->owner;
    int complex = array->dtype->kind == 'c', last = array->ndim - 1;
    int shift = __builtin_ctzll(real_size(array->dtype));
    ol_index layout = kind ? kind->layout : array->flags & C_CONTIGUOUS ? DENSE : STRIDED;
    ol_value *shape = slot + 2, *strides = shape + array->ndim + complex;
    slot[0].p = buffer;
    slot[1].p = buffer->data = array->data;
    ol_index dense_stride = 1 + complex;
    for (int place = last; place >= 0; place--) {
        ol_index axis = kind ? kind->order[place] : place, extent = array->shape[axis];
        shape[place].i = extent;
        if (layout == DENSE || (layout == ROWS && place == last))
            strides[place].i = dense_stride;
        else
            strides[place].i = extent > 1 ? array->strides[axis] >> shift : 0;
        dense_stride *= extent;
    }
    if (complex) {
        shape[last + 1].i = 2;
        strides[last + 1].i = 1;
    }
    return strides + array->ndim + complex;
}

static void pass_argument(Inputs *inputs, Object *array, const ArrayKind *kind) {
    Argument *argument = inputs->argument++;
    argument->buffer.context = 0;
    argument->buffer.owner = (Array *)hold(array);
    argument->slot = inputs->slot;
    argument->kind = kind;
    inputs->slot = pass_array(inputs->slot, &argument->buffer, kind);
}

/* Each device has a type of phantom of its own. */
static int pass_resident(Inputs *inputs, const Step *step, Object *object) {
    Object *phantom = object->type == array_type ? PyObject_GetAttr(object, phantom_name)
                                                 : call_with(unwrap, object);
    int fits = phantom && phantom->type == step->type &&
               has_kind((Array *)phantom, (Dtype *)step->witness, step->array);
    if (fits)
        pass_argument(inputs, phantom, step->array);
    Py_DecRef(phantom);
    return fits;
}

static void pass_numpy_number(Inputs *inputs, const ScalarValue *value, const Dtype *dtype) {
    if (dtype->kind == 'f' || dtype->kind == 'c') {
        for (int part = 0; part <= (dtype->kind == 'c'); part++)
            inputs->slot++->f = real_size(dtype) == 4 ? value->single[part] : value->real[part];
        return;
    }
    size_t bits = 0;
    int spare = 64 - 8 * dtype->size;
    __builtin_memcpy(&bits, value, dtype->size);
    inputs->slot++->i = dtype->kind == 'i' ? (ol_index)(bits << spare) >> spare : (ol_index)bits;
}

static int pass_through_python(Inputs *inputs, Object *detail, Object *object) {
    Object *arrays = call_with(detail, object);
    int accepted = arrays && arrays != &_Py_NoneStruct;
    for (ol_index index = 0; accepted && index < PyList_Size(arrays); index++)
        pass_argument(inputs, PyList_GetItem(arrays, index), 0);
    Py_DecRef(arrays);
    return accepted;
}

/* Passes the object if it has the step's kind. May leave an exception set if it has not. */
static int pass(Inputs *inputs, const Step *step, Object *object) {
    if (object->type != step->type)
        return step->test == RESIDENT_ARRAY && object->type != PyArray_Type &&
               pass_resident(inputs, step, object);
    int overflow;
    switch (step->test) {
    case IS_WITNESS:
        return object == step->witness;
    case EQUALS_WITNESS:
        return PyObject_RichCompareBool(object, step->witness, COMPARE_EQUAL) == 1;
    case HAS_CODE:
        return PyFunction_GetCode(object) == step->witness;
    case HAS_LENGTH:
        return PyObject_Size(object) == step->length;
    case ASK_PYTHON:
        return object == step->witness || pass_through_python(inputs, step->detail, object);
    case PYTHON_INT:
        inputs->slot++->i = PyLong_AsLongLongAndOverflow(object, &overflow);
        return !overflow;
    case PYTHON_FLOAT:
        inputs->slot++->f = PyFloat_AsDouble(object);
        break;
    case PYTHON_COMPLEX:
        inputs->slot++->f = PyComplex_RealAsDouble(object);
        inputs->slot++->f = PyComplex_ImagAsDouble(object);
        break;
    case NUMPY_NUMBER:
        pass_numpy_number(inputs, &((Scalar *)object)->value, (Dtype *)step->witness);
        break;
    case NUMPY_ARRAY:
        if (!has_kind((Array *)object, (Dtype *)step->witness, step->array))
            return 0;
        pass_argument(inputs, object, step->array);
        break;
    case RESIDENT_ARRAY:
        return 0; /* Users never hold a phantom. */
    }
    return 1;
}

static Object *look_up_global(const Step *step, Object *function) {
    Object *globals = PyFunction_GetGlobals(function);
    Object *found = PyDict_GetItemWithError(globals, step->key);
    if (!found && globals == step->globals)
        found = PyDict_GetItemWithError(step->builtins, step->key);
    if (found)
        return hold(found);
    Object *builtins = PyObject_GetAttrString(function, "__builtins__");
    found = builtins ? PyObject_GetItem(builtins, step->key) : 0;
    Py_DecRef(builtins);
    return found;
}

/* A new reference, or null with an exception set. */
static Object *follow(const Step *step, Object *function, Object *const *arguments,
                      Object **registers) {
    Object *found, *absence = PyExc_LookupError;
    switch (step->route) {
    case FUNCTION:
        return hold(function);
    case TYPE:
        return hold(registers[step->source]->type);
    case ARGUMENT:
        found = hold(arguments[step->position]);
        break;
    case GLOBAL:
        found = look_up_global(step, registers[step->source]);
        break;
    case CELL:
        found = PyFunction_GetClosure(registers[step->source]);
        found = PyCell_Get(PyTuple_GetItem(found, step->position));
        break;
    case ATTRIBUTE:
        found = PyObject_GetAttr(registers[step->source], step->key);
        absence = PyExc_AttributeError;
        break;
    default:
        found = PyObject_GetItem(registers[step->source], step->key);
    }
    if (!found) {
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(absence))
            return 0;
        PyErr_Clear();
        return hold(missing);
    }
    if (found->type != step->type && PyType_IsSubtype(found->type, wrapper_type)) {
        Object *wrapper = found;
        found = PyObject_GetAttr(wrapper, callee_name);
        Py_DecRef(wrapper);
    }
    return found;
}

static int overlaps_as_assumed(const Version *version, const Argument *arguments) {
    for (const Pair *pair = version->pairs; pair < version->pairs + version->pair_count; pair++) {
        Bounds first = bounds(arguments[pair->first].buffer.owner);
        Bounds second = bounds(arguments[pair->second].buffer.owner);
        if ((first.start < second.stop && second.start < first.stop) != pair->overlap)
            return 0;
    }
    return 1;
}

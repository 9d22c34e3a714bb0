/* Building Python objects from the values that compiled code leaves in `out`.

   Functions return a new reference, or null with an exception or the call's error set. */

static Object *build_python_number(const Dtype *dtype, const ol_value *slot) {
    switch (dtype->kind) {
    case 'b':
        return PyBool_FromLong(slot->i != 0);
    case 'f':
        return PyFloat_FromDouble(slot->f);
    case 'c':
        return PyComplex_FromDoubles(slot[0].f, slot[1].f);
    default:
        return PyLong_FromLongLong(slot->i);
    }
}

static Object *build_numpy_scalar(Dtype *dtype, const ol_value *slot) {
    ScalarValue value = {slot->i};
    if (dtype->kind == 'f' || dtype->kind == 'c')
        for (int part = 0; part <= (dtype->kind == 'c'); part++) {
            if (real_size(dtype) == 4)
                value.single[part] = slot[part].f;
            else
                value.real[part] = slot[part].f;
        }
    return PyArray_Scalar(&value, dtype, 0);
}

static int fills(const Array *array, const Buffer *buffer) {
    ol_index bytes = array->dtype->size;
    for (int axis = 0; axis < array->ndim; axis++)
        bytes *= array->shape[axis];
    return array->data == buffer->data && bytes == buffer->bytes && array->flags & WRITEABLE &&
           array->flags & (C_CONTIGUOUS | F_CONTIGUOUS);
}

static int give_to_flat_array(Buffer *buffer, Dtype *dtype) {
    ol_index length = buffer->bytes / dtype->size;
    Array *flat = new_array(&(Array){
        .data = buffer->data, .ndim = 1, .shape = &length, .dtype = dtype, .flags = WRITEABLE});
    if (!flat)
        return -1;
    give(buffer, flat);
    Py_DecRef(&flat->head);
    return 0;
}

static Array *share_buffer(Builder *builder, Buffer *buffer, const Array *wanted) {
    if (buffer->owner && same_array(buffer->owner, wanted))
        return (Array *)hold(buffer->owner);
    for (ol_index index = 0; builder->views && index < PyList_Size(builder->views); index++)
        if (same_array((Array *)PyList_GetItem(builder->views, index), wanted))
            return (Array *)hold(PyList_GetItem(builder->views, index));

    Array *array = new_array(wanted);
    if (!array)
        return 0;
    if (!buffer->owner && fills(array, buffer)) {
        give(buffer, array);
        return array;
    }
    if ((!buffer->owner && give_to_flat_array(buffer, wanted->dtype)) ||
        PyArray_SetBaseObject(array, hold(buffer->owner)) ||
        (!builder->views && !(builder->views = PyList_New(0))) ||
        PyList_Append(builder->views, &array->head)) {
        Py_DecRef(&array->head);
        return 0;
    }
    return array;
}

static Array *build_host_array(Builder *builder, Buffer *buffer, const Array *wanted) {
    if (buffer)
        return share_buffer(builder, buffer, wanted);
    Array *borrowed = new_array(wanted);
    if (!borrowed || builder->running)
        return borrowed;
    Array *copy = PyArray_NewCopy(borrowed, KEEP_ORDER);
    Py_DecRef(&borrowed->head);
    return copy;
}

static Object *build_array(Builder *builder, const Template *template, const ol_value *slot) {
    ol_index shape[MOST_AXES], strides[MOST_AXES];
    Array wanted = {
        .data = slot[1].p,
        .ndim = template->number,
        .shape = shape,
        .strides = strides,
        .dtype = (Dtype *)template->object,
        .flags = template->writeable ? WRITEABLE : 0,
    };
    const ol_value *stride_slots = slot + 2 + wanted.ndim + (wanted.dtype->kind == 'c');
    for (int axis = 0; axis < wanted.ndim; axis++) {
        shape[axis] = slot[2 + axis].i;
        strides[axis] = stride_slots[axis].i * real_size(wanted.dtype);
    }
    const DeviceHooks *hooks = builder->context->call->version->hooks;
    if (hooks)
        return hooks->build_array(builder, slot[0].p, &wanted, template->resident,
                                  build_host_array);
    return (Object *)build_host_array(builder, slot[0].p, &wanted);
}

static Object *build(Builder *builder, const Template *template, const ol_value *slot);

static Object *build_from_parts(Builder *builder, const Template *template, const ol_value *slot) {
    Object *parts[template->count + 1], *result = 0;
    ol_index built = 0;
    for (const Template *part = template->parts; built < template->count; part++, built++) {
        if (!(parts[built] = build(builder, part, slot)))
            break;
        slot += part->slots;
    }
    if (built == template->count) {
        if (template->form == APPLY)
            result = PyObject_Vectorcall(parts[0], parts + 1, built - 1 - template->number,
                                         template->object);
        else if ((result = PyTuple_New(built)))
            for (; built; built--)
                PyTuple_SetItem(result, built - 1, parts[built - 1]);
    }
    while (built)
        Py_DecRef(parts[--built]);
    return result;
}

static Object *build(Builder *builder, const Template *template, const ol_value *slot) {
    switch (template->form) {
    case CONSTANT:
        return hold(template->object);
    case REACHED:
        return hold(builder->context->call->registers[template->number]);
    case PYTHON_NUMBER:
        return build_python_number((Dtype *)template->object, slot);
    case NUMPY_SCALAR:
        return build_numpy_scalar((Dtype *)template->object, slot);
    case ARRAY:
        return build_array(builder, template, slot);
    case CHOICE: {
        const Template *option = template->parts;
        for (ol_index skipped = slot++->i; skipped; skipped--)
            slot += option++->slots;
        return build(builder, option, slot);
    }
    default:
        return build_from_parts(builder, template, slot);
    }
}

/* Comparing, measuring and making NumPy arrays. Nothing here touches their elements. */

static int same_dtype(const Dtype *actual, const Dtype *wanted) {
    return actual == wanted ||
           (actual->kind == wanted->kind && actual->size == wanted->size &&
            actual->number <= LAST_PLAIN_DTYPE && actual->byte_order != FOREIGN_BYTE_ORDER);
}

static int same_array(const Array *first, const Array *second) {
    if (first->data != second->data || first->ndim != second->ndim ||
        !same_dtype(first->dtype, second->dtype) || (first->flags ^ second->flags) & WRITEABLE)
        return 0;
    int empty = 0, same_strides = 1;
    for (int axis = 0; axis < first->ndim; axis++) {
        if (first->shape[axis] != second->shape[axis])
            return 0;
        empty |= first->shape[axis] == 0;
        same_strides &= first->shape[axis] == 1 || first->strides[axis] == second->strides[axis];
    }
    return empty || same_strides;
}

typedef struct { char *start, *stop; } Bounds;

static Bounds bounds(const Array *array) {
    Bounds bounds = {array->data, array->data + array->dtype->size};
    for (int axis = 0; axis < array->ndim; axis++) {
        ol_index reach = (array->shape[axis] - 1) * array->strides[axis];
        if (array->shape[axis] == 0)
            return (Bounds){0, 0};
        if (reach < 0)
            bounds.start += reach;
        else
            bounds.stop += reach;
    }
    return bounds;
}

static Array *new_array_of_type(Object *type, const Array *wanted) {
    return PyArray_NewFromDescr(type, (Dtype *)hold(wanted->dtype), wanted->ndim, wanted->shape,
                                wanted->strides, wanted->data, wanted->flags & WRITEABLE, 0);
}

static Array *new_array(const Array *wanted) {
    return new_array_of_type(PyArray_Type, wanted);
}

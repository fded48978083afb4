/* Choosing a program's blocks, and the places of its values in the workspace. */
#include "base/tensor.h"
#include "base/walk.h"
#include "kernels/elements/workspace.h"

/* Without values in between, a block need only be short enough to share out. */
enum { LARGEST_SLOT = 4096, LONGEST_DIRECT_BLOCK = 8192, LONG_ROW = 384 };

/* Drops axes of size 1, and merges neighbours that every operand reads as one. */
static void merge_axes(element_program *p, const fxq_tensor *operands, const fxq_tensor *result) {
    element_operand *own = element_operands(p);
    strides all[MOST_ELEMENT_OPERANDS];
    for (int i = 0; i < p->operand_count; i++) {
        all[i] = broadcast_strides(&operands[i], result->rank);
        own[i] = (element_operand){.size = (uint8_t)dtypes[operands[i].dtype].size};
        own[i].stride[0] = own[i].size;
    }
    p->rank = 0;
    p->size[0] = 1;
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t size = result->shape[axis];
        bool merges = p->rank > 0;
        for (int i = 0; i < p->operand_count && merges; i++)
            merges = own[i].stride[p->rank - 1] == all[i].at[axis] * size * own[i].size;
        if (size == 1)
            continue;
        p->rank += !merges;
        p->size[p->rank - 1] = merges ? p->size[p->rank - 1] * size : size;
        for (int i = 0; i < p->operand_count; i++)
            own[i].stride[p->rank - 1] = all[i].at[axis] * own[i].size;
    }
    p->rank += !p->rank;
    for (element_operand *o = own; o < own + p->operand_count; o++) {
        o->dense_from = o->repeated_from = (uint8_t)p->rank;
        while (o->dense_from && o->stride[o->dense_from - 1])
            o->dense_from--;
        while (o->repeated_from && !o->stride[o->repeated_from - 1])
            o->repeated_from--;
    }
}

/* Numbers the slots of the results in between, reusing those that are dead, and counts them. */
static int number_slots(element_program *p) {
    int last_reader[MOST_ELEMENT_OPERANDS + MOST_INSTRUCTIONS] = {0};
    for (int i = 0; i < p->instruction_count; i++)
        for (size_t k = 0; k < COUNT_OF(p->code->in); k++)
            last_reader[p->code[i].in[k]] = i;
    int busy_until[MOST_INSTRUCTIONS];
    int count = 0;
    for (int i = 0; i < p->instruction_count - 1; i++) {
        int slot = 0;
        while (slot < count && busy_until[slot] >= i)
            slot++;
        count += slot == count;
        busy_until[slot] = last_reader[p->operand_count + i];
        p->code[i].slot = (uint16_t)slot;
    }
    return count;
}

static void choose_blocks(element_program *p, int64_t most) {
    p->split = p->rank - 1;
    p->inner = 1;
    /* For one op, a call for each long row costs less than copying an operand out. */
    bool by_rows = p->instruction_count == 1 && p->size[p->split] >= LONG_ROW;
    while (!by_rows && p->split > 0 && 2 * p->inner * p->size[p->split] <= most)
        p->inner *= p->size[p->split--];
    if (p->inner == 1 && p->instruction_count == 1)
        most = LONGEST_DIRECT_BLOCK;
    /* So many indices make whole vectors of any type. */
    int64_t unit = ELEMENT_COPIES / min64(p->inner & -p->inner, ELEMENT_COPIES);
    p->chunk = most / p->inner;
    p->chunk -= p->chunk >= unit ? p->chunk % unit : 0;
    p->blocks = p->blocks_in_line = ceil_div(p->size[p->split], p->chunk);
    for (int axis = 0; axis < p->split; axis++)
        p->blocks *= p->size[axis];
}

#define COSTLY(op, from, to) [ELEMENT_##op##_##from##_##to] = true,
static const bool is_costly[ELEMENT_FUNCTION_COUNT] = {COSTLY_ELEMENT_FUNCTIONS(COSTLY)
                                                           LESSER_COSTLY_FUNCTIONS(COSTLY)};

static void set_steps_and_cost(element_program *p) {
    int64_t cost = 0;
    for (int i = 0; i < p->instruction_count; i++) {
        element_instruction *now = &p->code[i];
        now->is_repeated = i < p->instruction_count - 1;
        for (size_t k = 0; k < COUNT_OF(now->in); k++) {
            int earlier = now->in[k] - p->operand_count;
            now->action.step[k] = earlier < 0
                                      ? element_operands(p)[now->in[k]].repeated_from > p->split
                                      : !p->code[earlier].is_repeated;
            now->is_repeated = now->is_repeated && !now->action.step[k];
        }
        cost += is_costly[now->action.function] ? 4 : 1;
    }
    p->block_cost = cost * p->inner * min64(p->chunk, p->size[p->split]);
}

void elements_plan(element_program *p, const fxq_tensor *operands, const fxq_tensor *result) {
    merge_axes(p, operands, result);
    element_operand *own = element_operands(p);
    int64_t widest = 1;
    int64_t room = WORKSPACE_BYTES;
    int results = number_slots(p);
    int slots = results;
    for (int i = 0; i < p->instruction_count - 1; i++)
        widest = max64(widest, p->code[i].size);
    for (const element_operand *o = own; o < own + p->operand_count; o++) {
        bool may_be_copied = o->dense_from && o->repeated_from;
        widest = may_be_copied ? max64(widest, o->size) : widest;
        slots += may_be_copied;
        room -= o->repeated_from ? 0 : ELEMENT_COPIES * o->size + SLOT_MARGIN;
    }
    int64_t most = min64(room / max64(slots, 1) - SLOT_MARGIN, LARGEST_SLOT) / widest;
    most -= most % ELEMENT_COPIES;
    choose_blocks(p, most);
    set_steps_and_cost(p);

    int64_t slot_bytes = most * widest + SLOT_MARGIN;
    int64_t used = results * slot_bytes;
    for (int i = 0; i < p->instruction_count - 1; i++)
        p->code[i].slot = (uint16_t)(p->code[i].slot * slot_bytes);
    for (element_operand *o = own; o < own + p->operand_count; o++) {
        o->slot = (uint16_t)used;
        used += !o->repeated_from ? ELEMENT_COPIES * o->size + SLOT_MARGIN
                : o->dense_from   ? slot_bytes
                                  : 0;
    }
}

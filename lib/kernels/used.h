/* Marks for code that `fxq emit` leaves out of a model that does not need it.
 *
 * In the library IF_USED(group, item, value) is the value. In emitted code it is 0, if each step
 * that could reach it has said which items of that group it uses, and none has named this one.
 * emit/uses.c has what the steps say. */
#ifndef FXQ_KERNELS_USED_H
#define FXQ_KERNELS_USED_H

#define IF_USED(group, item, ...) __VA_ARGS__
#define MAY_USE(group, item) IF_USED(group, item, true)

#endif

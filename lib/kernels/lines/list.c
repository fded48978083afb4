/* The microkernels of reduce.h, for one instruction set. */
#include "kernels/lines/folds.h"
#include "kernels/lines/scans.h"
#include "kernels/lines/searches.h"

const reduce_kernels FOR_ISA(reductions) = {
    .rows = {sum_rows, max_rows, sum_s32_rows, sum_s64_rows, sum_code_rows, max_u8_rows,
             max_s32_rows, max_s64_rows, peak_rows, square_rows},
    .columns = {sum_columns, max_columns, sum_s32_columns, sum_s64_columns, sum_code_columns,
                max_u8_columns, max_s32_columns, max_s64_columns},
    .add_partials = add_partials,
    .divide = divide,
    .scan = {scan_sums, scan_products, scan_s32_sums, scan_s64_sums},
    .find_centres = find_centres,
    .find_column_extremes = find_column_extremes,
    .above = above,
    .rank_columns = rank_columns,
};

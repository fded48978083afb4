/* The microkernels of reduce.h, for one instruction set. */
#include "kernels/lines/folds.h"
#include "kernels/lines/scans.h"
#include "kernels/lines/searches.h"
#include "kernels/used.h"

#define FOLD(kind, kernel) [FOLD_##kind] = IF_USED(fold, kind, kernel)

const reduce_kernels FOR_ISA(reductions) = {
    .rows = {FOLD(SUM, sum_rows), FOLD(MAX, max_rows), FOLD(SUM_S32, sum_s32_rows),
             FOLD(SUM_S64, sum_s64_rows), FOLD(SUM_CODES, sum_code_rows), FOLD(MAX_U8, max_u8_rows),
             FOLD(MAX_S32, max_s32_rows), FOLD(MAX_S64, max_s64_rows), FOLD(PEAK, peak_rows),
             FOLD(SQUARES, square_rows)},
    .columns = {FOLD(SUM, sum_columns), FOLD(MAX, max_columns), FOLD(SUM_S32, sum_s32_columns),
                FOLD(SUM_S64, sum_s64_columns), FOLD(SUM_CODES, sum_code_columns),
                FOLD(MAX_U8, max_u8_columns), FOLD(MAX_S32, max_s32_columns),
                FOLD(MAX_S64, max_s64_columns)},
    .add_partials = add_partials,
    .divide = divide,
    .scan = {scan_sums, scan_products, scan_s32_sums, scan_s64_sums},
    .find_centres = find_centres,
    .find_column_extremes = find_column_extremes,
    .above = above,
    .rank_columns = rank_columns,
};

/* The products that read weights from the GEMM's panels: dense, depthwise and Winograd. */
#ifndef FXQ_KERNELS_PRODUCTS_PANELS_H
#define FXQ_KERNELS_PRODUCTS_PANELS_H

#include "kernels/products/products.h"
#include "kernels/tiles/winograd.h"

extern const product_packer panel_packer;
extern const product_method dense_method, depthwise_method, square_method, winograd_method;

/* The microkernels of one build. */
typedef struct panel_kernels {
    /* Both compute rows `first` to `end - 1` of one panel. */
    void (*dense)(const gemm *g, const gemm_source *left, int64_t first, int64_t end);
    void (*depthwise)(const gemm *g, const depthwise_source *left, int64_t first, int64_t end);
    /* The same for a square window, and for whole lines. */
    void (*squares)(const gemm *g, const depthwise_source *left, int64_t first, int64_t end);
    /* Gives codes the width that dense() reads. Without `from`, it repeats the padding. */
    void (*copy_codes)(void *to, const uint8_t *from, uint8_t padding, int64_t count);
    /* The first transforms some patches, and the second multiplies those by one panel. */
    void (*winograd_input)(const winograd_source *s, product_kind kind);
    void (*winograd)(const gemm *g, const winograd_source *s);
    int least_code_patches; /* in int8, Winograd beats the dense product from this many on */
} panel_kernels;

/* panels.c */

typedef struct packed_panel {
    int64_t weights, columns;           /* offsets into those parts of the packed_panels */
    int64_t first_channel, first_input; /* of the result, and of the input that it reads */
    int column_count, width;            /* without and with the padding to whole vectors */
} packed_panel;

typedef struct packed_panels {
    packed_header header;
    product_epilogue epilogue;
    int64_t channels, filters;         /* of the input, and of the result */
    int64_t element_size;              /* of the input and the weights */
    int64_t runs_x, runs_y, run_words; /* as in gemm_source */
    bool reads_past;                   /* a run's last word reaches beyond its channels */
    bool has_large_values;             /* a result may reach 2^30 times its scale */
    int64_t panel_count, weight_bytes;
    /* The parts that follow, as offsets from the start of this struct. The zero points are laid out
     * like the weights, and their offset is 0 if there are none. */
    int64_t panels, columns, weights, zero_points;
} packed_panels;

static inline bool is_depthwise(const product_weights *w) {
    if (w->epilogue.kind == PRODUCT_FLOAT)
        return sums_by_columns(w->groups, w->filters, w->inputs, w->y.taps * w->x.taps);
    return w->groups > 1 && w->filters == w->groups && w->inputs == 1;
}

static inline const packed_panel *panel_at(const packed_panels *l, int64_t index) {
    return (const packed_panel *)((const char *)l + l->panels) + index;
}

/* A float column has only its start. One of codes has a value for each member of gemm_columns. */
static inline int64_t column_bytes(const packed_panels *l) {
    return (l->epilogue.kind == PRODUCT_FLOAT ? 1 : 5) * (int64_t)sizeof(float);
}

static inline gemm_columns panel_columns(const packed_panels *l, const packed_panel *panel) {
    const float *values = (const float *)((const char *)l + l->columns + panel->columns);
    int64_t width = panel->width;
    if (l->epilogue.kind == PRODUCT_FLOAT)
        return (gemm_columns){values};
    return (gemm_columns){values, (const int32_t *)values + width, values + 2 * width,
                          values + 3 * width, values + 4 * width};
}

/* The packer in three stages, for float weights that change from call to call. The first also gives
 * the bytes of `lines`, which is working memory. The second writes the layout and the table of
 * panels, and the third the weights of some panels. None writes the columns' values. */
packed_panels panels_layout(const product *self, const product_weights *w, int64_t *line_room);
void panels_place(const product *self, const product_weights *w, packed_panels *packed);
void panels_fill(const product *self, const kernel_set *isa, const product_weights *w,
                 packed_panels *packed, int64_t first, int64_t end, void *lines);

/* scans.c */

/* The sum of the weights, or of their magnitudes. */
int32_t total_of(const int8_t *weights, int64_t count, bool magnitudes);
/* Whether each two neighbouring weights times any two codes add up within 16 bits. */
bool pairs_fit(const int8_t *weights, int64_t count);

/* tasks.c */

/* Where the tiles read the input. A copy costs little beside the product. It spares them all
 * borders, and gives codes the width that they need. */
typedef enum input_place {
    IN_PLACE,
    COPIED_WHOLE,
    COPIED_BY_TASK, /* of a 1x1 window: each task copies its own pixels */
    COPIED_BY_LINE, /* a task is one line of the result, and copies the lines that it reads */
} input_place;

typedef struct direct_plan {
    product_sizes sizes;
    input_place place;     /* of the dense product */
    bool skips_padding;    /* above and below the input */
    int64_t pixel_bytes;   /* as the tiles read them */
    int64_t height, width; /* of the input, with its padding */
    int64_t rows, chunk_rows, chunk_panels, panel_chunks, tasks;
    int64_t strip;         /* as in depthwise_source; 0 unless the window is square */
    int64_t scratch_bytes; /* for each thread, unless the input is copied whole */
} direct_plan;

/* Weights up to this size stay in the second-level cache while so many rows at a time stream past
 * them. */
enum { CACHED_WEIGHT_BYTES = 256 << 10, STREAMED_ROWS = 2 * GEMM_BLOCK_ROWS };

/* The bytes of an element of the input as the tiles read it: codes may be widened. */
static inline int64_t read_size(const product *self) {
    return GEMM_WORD / self->tile.depth;
}

direct_plan start_plan(const product *self, const packed_panels *l, const product_sizes *s);
/* A task is a chunk of rows by a chunk of panels. A chunk has a multiple of `unit` rows. */
void divide_work(direct_plan *p, const packed_panels *l, int64_t most_rows, int64_t unit);

typedef struct task_part {
    int64_t first_row, end_row, first_panel, end_panel;
} task_part;

static inline task_part part_of(const direct_plan *p, const packed_panels *l, int64_t task) {
    int64_t row = task / p->panel_chunks * p->chunk_rows;
    int64_t panel = task % p->panel_chunks * p->chunk_panels;
    return (task_part){row, min64(p->rows, row + p->chunk_rows), panel,
                       min64(l->panel_count, panel + p->chunk_panels)};
}

/* The members of a `gemm` that all panels share. */
gemm gemm_of(const product_call *call);
/* Points `g` at a panel, and counts its rows from `origin`. */
void gemm_aim(gemm *g, const product_call *call, int64_t index, int64_t origin);
/* The code that stands for zero in the input, or 0 for floats. */
uint8_t padding_of(const product_call *call);

/* direct.c */

/* Plans the dense product, and returns its bytes of scratch space. With `by_line`, it copies the
 * input more often but never whole; that needs a stride and dilation of 1 down the image. */
int64_t dense_bind(const product *self, const packed_panels *l, const product_sizes *sizes,
                   bool by_line, direct_plan *plan);

#endif

/* Finding the files of samples in a folder and its sub-folders. */
#include "io/data/data.h"

#include "base/map.h"
#include "base/os/foreign.h"
#include "base/text/text.h"
#include "io/data/picture.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_FILES_NAMED = 10 };

static const struct {
    const char *extension;
    file_kind kind;
} extensions[] = {{".npy", ARRAYS}, {".npz", ARRAYS},  {".jpg", IMAGES}, {".jpeg", IMAGES},
                  {".jpe", IMAGES}, {".jfif", IMAGES}, {".png", IMAGES}};

typedef struct listing {
    data_set *set;
    path_list files[OTHERS + 1], folders;
    map entered; /* by device and inode, since links may lead in a circle */
} listing;

static file_kind kind_by_name(const char *path) {
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i].extension))
            return extensions[i].kind;
    return OTHERS;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_paths(const path_list *list, size_t first) {
    if (list->count > first)
        qsort((void *)(list->at + first), list->count - first, sizeof *list->at, compare_paths);
}

static bool enters_first_time(listing *l, DIR *folder) {
    struct stat status = {0};
    fstat(dirfd(folder), &status);
    const char *key = arena_format(&l->set->arena, "%llx:%llx", (unsigned long long)status.st_dev,
                                   (unsigned long long)status.st_ino);
    map_entry *entry = key ? map_insert(&l->entered, &l->set->arena, key) : NULL;
    return entry && entry->number++ == 0;
}

static void list_entries(listing *l, const char *path) {
    data_set *set = l->set;
    DIR *folder = opendir(path);
    if (!folder) {
        file_error(set->ctx, "open");
        error_prefix(set->ctx, "%s", path);
        return;
    }
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    size_t known_folders = l->folders.count;
    bool is_new = enters_first_time(l, folder);
    for (const struct dirent *entry = NULL;
         is_new && progress_poll(set->ctx) && (entry = readdir(folder));) {
        const char *file = *entry->d_name == '.' ? NULL
                                                 : arena_format(&set->arena, "%s%s%s", path,
                                                                separator, entry->d_name);
        if (!file)
            continue;
        struct stat status;
        bool is_folder = stat(file, &status) == 0 && S_ISDIR(status.st_mode);
        path_list *list = is_folder ? &l->folders : &l->files[kind_by_name(file)];
        (void)VEC_PUSH(&set->arena, list, file);
    }
    closedir(folder);
    sort_paths(&l->folders, known_folders);
}

static void note_skipped(const data_set *set, const path_list *paths, const char *wanted) {
    for (size_t i = 0; i < paths->count && i < MOST_FILES_NAMED; i++)
        warn(set->ctx, "%s: skipped, since it is not %s", paths->at[i], wanted);
    if (paths->count > MOST_FILES_NAMED)
        warn(set->ctx, "%zu more files are skipped too", paths->count - MOST_FILES_NAMED);
}

static void refuse_folder(const listing *l, const char *path) {
    const path_list *others = &l->files[OTHERS];
    const char *example = NULL;
    const char *kind = NULL;
    for (size_t i = 0; i < others->count && i < MOST_FILES_NAMED && !kind; i++) {
        fxq_context quiet = {0};
        input_file file;
        input_open(&quiet, example = others->at[i], &file);
        kind = pointer_kind(&file) ? pointer_kind(&file) : foreign_kind(&file);
        input_close(&file);
    }
    const char *hint = kind ? arena_format(&l->set->arena, ", and %s is %s", example, kind) : NULL;
    error_set(l->set->ctx, FXQ_ERROR_INVALID,
              "%s: expected .npy or .npz files, or JPEG or PNG images; found none%s", path,
              hint ? hint : "");
}

typedef struct dealt_path {
    size_t round; /* its place among the files of its own folder */
    const char *path;
} dealt_path;

static int compare_dealt(const void *left, const void *right) {
    const dealt_path *a = left;
    const dealt_path *b = right;
    return a->round != b->round ? (a->round < b->round ? -1 : 1) : strcmp(a->path, b->path);
}

/* Takes a file from each folder in turn, or the first few would all be of one class. */
static void deal_paths(data_set *set) {
    const path_list *paths = &set->paths;
    dealt_path *dealt = ARENA_NEW(&set->arena, dealt_path, paths->count);
    if (!dealt)
        return;
    for (size_t i = 0; i < paths->count; i++) {
        int length = folder_length(paths->at[i]);
        bool follows = i > 0 && length == folder_length(paths->at[i - 1]) &&
                       strncmp(paths->at[i], paths->at[i - 1], (size_t)length) == 0;
        dealt[i] = (dealt_path){follows ? dealt[i - 1].round + 1 : 0, paths->at[i]};
    }
    qsort(dealt, paths->count, sizeof *dealt, compare_dealt);
    for (size_t i = 0; i < paths->count; i++)
        paths->at[i] = dealt[i].path;
}

/* A folder holds the kind of which it has more, so a file of labels or a preview does no harm. */
static file_kind commoner_kind(const listing *l) {
    return l->files[IMAGES].count > l->files[ARRAYS].count ? IMAGES : ARRAYS;
}

static file_kind list_folder(data_set *set, const char *path) {
    listing l = {set};
    list_entries(&l, path);
    /* Where the samples lie in the folder itself, a sub-folder is more likely to hold results. */
    bool descends = l.folders.count > l.files[commoner_kind(&l)].count;
    for (size_t i = 0; i < l.folders.count && !failed(set->ctx); i++)
        if (descends)
            list_entries(&l, l.folders.at[i]);
        else
            (void)VEC_PUSH(&set->arena, &l.files[OTHERS], l.folders.at[i]);
    for (int kind = 0; kind <= OTHERS; kind++)
        sort_paths(&l.files[kind], 0);
    file_kind chosen = commoner_kind(&l);
    set->paths = l.files[chosen];
    if (set->paths.count == 0)
        refuse_folder(&l, path);
    for (int kind = 0; kind <= OTHERS && !failed(set->ctx); kind++)
        if (kind != (int)chosen)
            note_skipped(set, &l.files[kind],
                         chosen == IMAGES ? "a JPEG or PNG file" : "an .npy or .npz file");
    /* Those past a limit on samples are never opened, but are the user's data all the same. */
    for (size_t i = 0; i < set->paths.count; i++)
        file_announce(set->ctx, set->paths.at[i], false);
    if (descends && set->options.limit && set->options.use == FXQ_DATA_SAMPLES)
        deal_paths(set);
    return chosen;
}

file_kind list_files(data_set *set, const char *path) {
    struct stat status;
    set->is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    if (set->is_folder)
        return list_folder(set, path);
    const char *copy = arena_string(&set->arena, path);
    (void)VEC_PUSH(&set->arena, &set->paths, copy);
    return is_picture(path) ? IMAGES : kind_by_name(path);
}

/* The completion script for bash. It needs nothing from the bash-completion package. */
#include "cli.h"

static void print_value_case(const option *row) {
    printf("        --%s", row->name);
    if (short_flag(row))
        printf(" | %s", short_flag(row));
    if (row->is_read && row->choices) {
        fputs(") [[ $word == *[./]* ]] || words='", stdout);
    } else if (row->is_read || row->writes) {
        puts(") ;;");
        return;
    } else {
        fputs(") words='", stdout);
    }
    for (const char *c = row->choices; c && *c; c++)
        if (*c != ',')
            putchar(*c);
    puts(row->kind == LIST ? "' head=${word%\"${word##*,}\"} ;;" : "' ;;");
}

static void print_command_case(const command *c) {
    printf("    %s)\n        case $flag in\n", c->name);
    const option *row = NULL;
    for (int i = 0; (row = option_at(c, i)); i++)
        if (row->kind != SWITCH)
            print_value_case(row);
    fputs("        *) flags='--help", stdout);
    for (int i = 0; (row = option_at(c, i)); i++)
        printf(" --%s", row->name);
    puts("' ;;\n        esac ;;");
}

void print_bash_completion(void) {
    fputs("# Printed by `fxq --bash-completion`. Where `words` stays unset, paths are offered.\n"
          "_fxq() {\n"
          "    local word=$2 flag=$3 head='' flags='' words\n"
          "    # Bash cuts --name=value into three words.\n"
          "    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    ((COMP_CWORD == 1)) && words='--help --version --man-page --bash-completion",
          stdout);
    for (const command *const *c = commands; *c; c++)
        printf(" %s", (*c)->name);
    puts("'\n    case ${COMP_WORDS[1]} in");
    for (const command *const *c = commands; *c; c++)
        print_command_case(*c);
    puts("    esac\n"
         "    if [[ $flags && $word == --no-* ]]; then\n"
         "        flags=${flags#--help}\n"
         "        words=${flags// --/ --no-}\n"
         "    elif [[ $flags && $word == -* ]]; then\n"
         "        words=$flags\n"
         "    fi\n"
         "    COMPREPLY=()\n"
         "    [[ -v words ]] || return 0\n"
         "    compopt +o default 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen -P \"$head\" -W \"$words\" -- "
         "\"${word#\"$head\"}\")\n"
         "}\n"
         "complete -o default -F _fxq fxq");
}

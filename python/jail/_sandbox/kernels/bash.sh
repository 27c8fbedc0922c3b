# shellcheck shell=bash disable=SC2016
# Runs cells of bash inside the jail. It reads them from descriptor 60, and answers on 61.

__jail_answer() {
    local name=ExitStatus trace="exit status $__jail_status"$'\n'
    if [[ -z $__jail_cell ]]; then
        builtin printf 'ready\n'
        return
    fi
    if ((__jail_status)); then
        builtin printf 'error name=%d value=%d traceback=%d\n%s' \
            "${#name}" "${#__jail_status}" "${#trace}" "$name$__jail_status$trace"
    fi
    builtin printf 'done cell=%d\n%s' "${#__jail_cell}" "$__jail_cell"
}

__jail_next() {
    if [[ $__jail_status == 130 ]]; then shopt -u extdebug; fi
    __jail_answer >&61
    IFS= builtin read -r -d '' -u 60 __jail_cell && IFS= builtin read -r -d '' -u 60 __jail_code
}

# Runs before each command after an interrupt, and leaves one function at a time, then every loop.
# Under extdebug, its failure skips the command.
__jail_unwind='{
    if [[ -n ${FUNCNAME-} ]]; then return 130; fi
    trap - DEBUG
    __jail_running= __jail_status=130
    shopt -s extdebug
    ! continue 1000
} 2>/dev/null'
__jail_cell='' __jail_code='' __jail_status=0 __jail_running=''

# One block, so that bash has read all of it before stdin is replaced.
{
    exec </dev/null
    trap '[[ -z $__jail_running ]] || trap -- "$__jail_unwind" DEBUG' INT
    while { __jail_next; } 2>/dev/null; do
        { __jail_running=yes __jail_status=0; } 2>/dev/null
        eval "$__jail_code" 60<&- 61>&-
        { __jail_status=$? __jail_running=''; } 2>/dev/null
    done
    exit
}

.text
.globl kernel
kernel:
    mov x3, #7
1:  ldr s0, [x0], #4
    ldr s1, [x1], #4
    fadd s0, s0, s1
    str s0, [x2], #4
    subs x3, x3, #1
    b.ne 1b
    ret

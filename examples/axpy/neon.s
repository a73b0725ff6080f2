// y += a * x for 1,003 floats: 62 rounds of sixteen, and eleven left over.
        .text
        .globl  kernel
kernel: mov     x2, #62
1:      ldp     q1, q2, [x0]
        ldp     q3, q4, [x0, #32]
        ldp     q16, q17, [x1]
        ldp     q18, q19, [x1, #32]
        fmla    v16.4s, v1.4s, v0.s[0]
        fmla    v17.4s, v2.4s, v0.s[0]
        fmla    v18.4s, v3.4s, v0.s[0]
        fmla    v19.4s, v4.4s, v0.s[0]
        stp     q16, q17, [x1]
        stp     q18, q19, [x1, #32]
        add     x0, x0, #64
        add     x1, x1, #64
        subs    x2, x2, #1
        b.ne    1b
        mov     x2, #11
2:      ldr     s1, [x0], #4
        ldr     s2, [x1]
        fmadd   s2, s0, s1, s2
        str     s2, [x1], #4
        subs    x2, x2, #1
        b.ne    2b
        ret

def solution(x, y):
    y.copy_(x + x)

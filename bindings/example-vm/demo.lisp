; Three small jobs, for the profiler to tell apart.

(define (fib n)
  (if (< n 2)
      n
      (+ (fib (- n 1))
         (fib (- n 2)))))

(define (random-list count seed)
  (let list ()
    (while (< 0 count)
      (set seed (mod (* seed 48271) 2147483647))
      (set list (cons seed list))
      (set count (- count 1)))
    list))

(define (merge a b)
  (if (if a b)
      (if (< (car a) (car b))
          (cons (car a) (merge (cdr a) b))
          (cons (car b) (merge a (cdr b))))
      (if a a b)))

(define (every-other list)
  (if list
      (cons (car list)
            (if (cdr list) (every-other (cdr (cdr list)))))))

(define (sort list)
  (if (if list (cdr list))
      (merge (sort (every-other list))
             (sort (every-other (cdr list))))
      list))

(define (sort-lists rounds)
  (let least 0
    (while (< 0 rounds)
      (set least (car (sort (random-list 100 rounds))))
      (set rounds (- rounds 1)))
    least))

(define (cross-out sieve prime limit)
  (let multiple (* prime prime)
    (while (< multiple limit)
      (put sieve multiple 1)
      (set multiple (+ multiple prime)))))

(define (count-primes limit)
  (let sieve (vector limit)
    (let count 0
      (let n 2
        (while (< n limit)
          (if (get sieve n)
              ()
              (set count (+ count 1))
              (cross-out sieve n limit))
          (set n (+ n 1))))
      count)))

(count-calls fib sort)

(print (fib 33))
(print (sort-lists 4000))
(print (count-primes 2000000))
(sleep 300)

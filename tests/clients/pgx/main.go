// What pgx sees. test_drivers.py compares it between viewstream and PostgreSQL.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

type observer func(context.Context, *pgx.Conn) (any, error)

func main() {
	modes := []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement,
		pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec,
		pgx.QueryExecModeSimpleProtocol,
	}
	for _, mode := range modes {
		report("every type", mode, everyType)
		report("parameters", mode, parameters)
		report("a batch", mode, batch)
		report("a transaction", mode, transaction)
	}
}

func report(name string, mode pgx.QueryExecMode, observe observer) {
	seen, err := withConnection(mode, observe)
	if err != nil {
		fmt.Printf("%s, by %s\tFAILED %q\n", name, mode, err)
		return
	}
	fmt.Printf("%s, by %s\t%q\n", name, mode, fmt.Sprint(seen))
}

func withConnection(mode pgx.QueryExecMode, observe observer) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	config, err := pgx.ParseConfig("")
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = mode
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	if err := conn.Ping(ctx); err != nil {
		return nil, err
	}
	return observe(ctx, conn)
}

func collect(rows pgx.Rows, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToMap)
}

func everyType(ctx context.Context, conn *pgx.Conn) (any, error) {
	return collect(conn.Query(ctx, "SELECT * FROM samples WHERE id > $1 ORDER BY id", 0))
}

func parameters(ctx context.Context, conn *pgx.Conn) (any, error) {
	const query = `SELECT id FROM samples WHERE flag = $1 AND small = $2 AND big = $3 AND ratio = $4 AND price = $5
		AND label = $6 AND data = $7 AND day = $8 AND clock = $9 AND at = $10 AND id = ANY($11) AND label = ANY($12)
		AND small IS DISTINCT FROM $13 LIMIT $14`
	at := time.Date(2026, 1, 31, 10, 30, 0, 0, time.UTC)
	return collect(conn.Query(ctx, query, true, 42, int64(9007199254740993), 0.1, 12.5, "plain", []byte("abc"),
		at, "10:30:00", at, []int32{1, 2}, []string{"plain", `a "b"`}, nil, 10))
}

func batch(ctx context.Context, conn *pgx.Conn) (any, error) {
	var queries pgx.Batch
	counts := make([]int64, 10)
	for customer := range counts {
		queries.Queue("SELECT count(*) FROM orders WHERE customer = $1", customer).QueryRow(func(row pgx.Row) error {
			return row.Scan(&counts[customer])
		})
	}
	err := conn.SendBatch(ctx, &queries).Close()
	return counts, err
}

func transaction(ctx context.Context, conn *pgx.Conn) (any, error) {
	var failure *pgconn.PgError
	var count int64
	options := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err := pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error {
		err := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
			_, err := savepoint.Exec(ctx, "SELECT * FROM nowhere WHERE id = $1", 1)
			return err
		})
		if !errors.As(err, &failure) {
			return fmt.Errorf("no error from the server: %v", err)
		}
		return tx.QueryRow(ctx, "SELECT count(*) FROM orders").Scan(&count)
	})
	if err != nil {
		return nil, err
	}
	return []any{failure.Code, count}, nil
}
